/** Follows a page of the manual as a reader would. "Tests" in docs/architecture.md gives the convention. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { homeFor, isAlive, runningNodes } from "../../src/platform/home.ts";
import { ROOT } from "./programs.ts";

const PAGE_LIMIT_MS = 120_000;
const FIXED_PORT = /(?:127\.0\.0\.1|localhost|\[::1\]):\d+|(?:--port[ =]|AMBIT_PORT=)[1-9]\d*/;

const isProgram = ({ language, title }) => !title && ["sh", "ts", "js"].includes(language);

/** The blocks that a reader acts on. Each program has the lines that it must print, as `expected`. */
export function stepsOf(blocks) {
  const steps = [];
  for (const block of blocks) {
    if (block.output) steps.findLast(isProgram).expected.push(...block.text.split("\n").filter((line) => line.trim()));
    else if (block.title || isProgram(block)) steps.push({ ...block, expected: [] });
  }
  return steps.filter(({ needs }) => !needs);
}

/** A reader's machine: `ambit` is installed, as a command and as a package, and npm has only the MCP servers. */
function makeMachine() {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "ambit-page-")));
  for (const name of ["project", "home", "tmp", "bin", "steps", "node_modules"]) mkdirSync(join(root, name));
  symlinkSync(join(ROOT, "dist/cli.js"), join(root, "bin/ambit"));
  symlinkSync(ROOT, join(root, "node_modules/ambit"));
  for (const name of ["@modelcontextprotocol", ".bin"])
    symlinkSync(join(ROOT, "node_modules", name), join(root, "node_modules", name));
  writeFileSync(join(root, "home/.npmrc"), "offline=true\nupdate-notifier=false\n");
  const env = {
    PATH: [join(root, "bin"), dirname(process.execPath), process.env.PATH].join(delimiter),
    HOME: join(root, "home"),
    TMPDIR: join(root, "tmp"),
    AMBIT_PORT: "0",
    GIT_AUTHOR_NAME: "Reader",
    GIT_AUTHOR_EMAIL: "reader@example.com",
    GIT_COMMITTER_NAME: "Reader",
    GIT_COMMITTER_EMAIL: "reader@example.com",
  };
  return { root, env };
}

/** Saves a step as `file`, and gives the shell text that takes it. */
async function shellFor({ language, title, text }, file) {
  if (title) {
    writeFileSync(file, text);
    return `mkdir -p "$(dirname "${title}")"\ncat '${file}' > "${title}"`;
  }
  if (language === "sh") return text;
  const { transpile, ScriptTarget } = (await import("typescript")).default;
  // A sample may leave its node serving. It has run once its last line has.
  writeFileSync(`${file}.mjs`, `${transpile(text, { target: ScriptTarget.ESNext })}\nprocess.exit();`);
  return `node '${file}.mjs'`;
}

function signal(pid, name) {
  try {
    process.kill(pid, name);
  } catch (error) {
    if (error.code !== "ESRCH") throw error;
  }
}

/** Detached nodes have left the shell's process group, but each has a record in its state folder. */
async function stopNodes(root, env) {
  const states = dirname(homeFor(root, env));
  const homes = existsSync(states) ? readdirSync(states) : [];
  const pids = homes.flatMap((name) => runningNodes(join(states, name))).map(({ pid }) => pid);
  for (const pid of pids) signal(pid, "SIGTERM");
  await expect.poll(() => pids.filter(isAlive)).toEqual([]);
}

/** Runs of spaces count as one, since the widths of a table's columns vary. */
function hasLine(output, line) {
  const pattern = line
    .trim()
    .replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")
    .replace(/\s*…\s*/g, ".*")
    .replace(/\s+/g, "\\s+");
  return new RegExp(pattern).test(output);
}

/** Takes the steps in one shell. Rejects with the first block that fails or does not print what the page says. */
export async function play(steps) {
  for (const { text, line } of steps.filter(isProgram)) {
    const [fixed] = FIXED_PORT.exec(text) ?? [];
    if (fixed) throw new Error(`Line ${line}: "${fixed}" could be another test's node. Use $(ambit url), or no port.`);
  }
  const { root, env } = makeMachine();
  const fileOf = ({ line }) => join(root, "steps", String(line));
  const parts = await Promise.all(
    steps.map(async (step) => `exec > '${fileOf(step)}.out' 2>&1\n${await shellFor(step, fileOf(step))}\n`),
  );
  // `bash -e` carries on after `a && b` fails, so each block's last status is checked too.
  writeFileSync(join(root, "page.sh"), parts.map((part) => `${part}[ $? = 0 ] || exit 1\n`).join(""));
  const shell = spawn("bash", ["-e", join(root, "page.sh")], {
    cwd: join(root, "project"),
    env,
    detached: true,
    stdio: "ignore",
    timeout: PAGE_LIMIT_MS,
  });
  onTestFinished(async () => {
    await stopNodes(root, env).finally(() => signal(-shell.pid, "SIGKILL"));
    rmSync(root, { recursive: true, force: true, maxRetries: 5 });
  });
  const [status, killedBy] = await once(shell, "exit");

  const reached = steps.filter((step) => existsSync(`${fileOf(step)}.out`));
  for (const step of reached) {
    const output = readFileSync(`${fileOf(step)}.out`, "utf8");
    const failure = (what) => new Error(`Line ${step.line}: the block ${what}\n${step.text}\nIt printed:\n${output}`);
    if (step === reached.at(-1) && (status !== 0 || reached.length < steps.length))
      throw failure(`ended the shell with ${status ?? killedBy}.`);
    const missing = step.expected.filter((line) => !hasLine(output, line));
    if (missing.length > 0) throw failure(`did not print ${JSON.stringify(missing)}.`);
  }
}
