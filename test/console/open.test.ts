import { execFile, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { CHROMIUM, openBrowser } from "../support/browser.ts";
import { findProgram } from "../support/programs.ts";
import { CLI, makeProject } from "../support/project.ts";

const SCRIPT = process.platform === "linux" && findProgram("script");
const canSwitchUser = spawnSync("true", { uid: 65534 }).status === 0;
if (!canSwitchUser) console.warn("Skipping the test that needs a second account: it takes root.");

/** Runs `ambit open` on a terminal. The stand-in for the system's opener notes what it is given, and exits so. */
async function open({ opener = "xdg-open", exit = 0, env } = {}) {
  const project = makeProject({ config: {} });
  await project.start();
  const notes = join(project.root, "notes");
  const body = `#!/bin/sh\n{ echo "$*"; cat; } > ${notes}.draft\nmv ${notes}.draft ${notes}\nexit ${exit}\n`;
  writeFileSync(join(project.root, opener), body, { mode: 0o755 });
  // The shell stays in between, since `script` suspends itself for good if its own child is ever paused.
  const command = spawn(SCRIPT, ["-qec", `'${process.execPath}' '${CLI}' open; exit`, "/dev/null"], {
    cwd: project.folder,
    env: { ...project.env, PATH: `${project.root}:${project.env.PATH}`, ...env },
  });
  onTestFinished(() => void command.kill("SIGKILL"));
  const ended = Promise.all([text(command.stdout), once(command, "exit")]).then(([said, [code]]) => ({ said, code }));
  await expect.poll(() => existsSync(notes)).toBe(true);
  const [args, input] = readFileSync(notes, "utf8").split("\n");
  return { project, args, input, ended };
}

test.skipIf(!SCRIPT || !CHROMIUM)("ambit open signs the browser in with no secret on its command line", async () => {
  const page = await openBrowser();
  const { project, args, ended } = await open();
  expect(args).not.toContain("sign-in");
  await page.goto(args);
  await page.getByText("Live", { exact: true }).waitFor();
  const { said, code } = await ended;
  expect(code).toBe(0);
  expect(args).not.toContain(/#sign-in=(\S+)/.exec(said)[1]);
  expect(readdirSync(project.userHome)).toEqual([]);
});

test.skipIf(!SCRIPT || !canSwitchUser)("another account that is first at the address gets nothing", async () => {
  const { args, ended } = await open();
  const stranger = `process.setuid(65534);
    fetch(process.argv[1], { redirect: "manual" }).then((got) => console.log(got.status, got.headers.get("location")))`;
  expect((await promisify(execFile)(process.execPath, ["-e", stranger, args], { env: {} })).stdout).toBe("403 null\n");
  expect((await fetch(new URL("/", args), { redirect: "manual" })).status).toBe(403);
  const link = (await fetch(args, { redirect: "manual" })).headers.get("location");
  expect(link).toContain("#sign-in=");
  expect((await ended).said).toContain(link);
});

test.skipIf(!SCRIPT)("with no browser, ambit open prints the link and ends", async () => {
  const { ended } = await open({ exit: 3 });
  expect(await ended).toEqual({ said: expect.stringContaining("#sign-in="), code: 0 });
});

test.skipIf(!SCRIPT)("on macOS the link goes to the opener's standard input", async () => {
  const asMac = encodeURIComponent('Object.defineProperty(process, "platform", { value: "darwin" })');
  const env = { NODE_OPTIONS: `--import=data:text/javascript,${asMac}` };
  const { args, input, ended } = await open({ opener: "osascript", env });
  expect([args, input]).toEqual(["", `open location "${/http\S+/.exec((await ended).said)[0]}"`]);
});
