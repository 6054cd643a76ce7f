import { chmodSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { hasSandbox, linesOf, makeRepository, soon, startTasks as start } from "../support/work.ts";

test("commits a runner's work in its enclave, once the node's own check has passed", async () => {
  const { run, project } = await start();
  const task = await run({
    prompt: 'if [ -n "$AMBIT_FEEDBACK_FILE" ]; then cat "$AMBIT_FEEDBACK_FILE" >why; echo 2 >>n; else echo 1 >n; fi',
    checks: ["touch litter; grep 2 n || { echo needs a two; exit 1; }"],
  });
  expect(task).toMatchObject({ status: "succeeded", attempt: 2 });
  expect(project.git("show", `${task.commit}:n`)).toBe("1\n2");
  expect(project.git("show", `${task.commit}:why`)).toContain("needs a two");
  expect(project.git("diff", "--name-only", "main", task.commit)).toBe("n\nwhy");
  expect(project.git("status", "--porcelain")).toBe("");
});

test("a run gets none of the node's environment, and its output loses its secrets", async () => {
  const { run, as } = await start({
    env: { OTHER_KEY: "not-for-runs", GIVEN: "made-up-secret" },
    config: { runners: { sh: { command: "sh", sandbox: false, env: { KEY: "${GIVEN}" } } } },
  });
  const task = await run({ prompt: "env; echo $AMBIT_TOKEN | rev", workspace: undefined });
  expect(task.output).toMatch(/^KEY=\[redacted\]$/m);
  expect(task.output).toMatch(/^AMBIT_TOKEN=\[redacted\]$/m);
  expect(task.output + task.text).not.toMatch(/not-for-runs|made-up-secret|AMBIT_HOME/);
  const token = [...task.text.trim().split("\n").at(-1)].reverse().join("");
  await expect(as(token).call("whoami")).rejects.toMatchObject({ code: "unauthenticated" });
});

test("a run that answers while its credential is being looked at is not taken for a revoked one", async () => {
  const { add, ended, service, project, kernel } = await start();
  const file = (name) => join(project.root, name);
  const until = (name) => `until test -f ${file(name)}; do sleep 0.05; done`;
  const id = await add({ prompt: `touch ${file("begun")}; ${until("answer")}`, checks: [until("pass")] });
  await soon(() => existsSync(file("begun"))).toBe(true);
  const [run] = (await service.get(id)).runs;
  const authenticate = kernel.identity.authenticate.bind(kernel.identity);
  kernel.identity.authenticate = async (presented) => {
    if (presented.credential === run) {
      writeFileSync(file("answer"), "");
      await soon(async () => (await service.get(id)).committed).toBe(true);
    }
    return authenticate(presented);
  };
  // Outside any commit, as the periodic look for expired credentials is.
  await kernel.changes.deliver([{ topic: "task-kill", key: "" }]);
  writeFileSync(file("pass"), "");
  expect((await ended(id)).status).toBe("succeeded");
});

test("a runner that hangs is ended, its clean-up runs, and its half-done work is kept aside", async () => {
  const { add, ended, project } = await start();
  const [begun, cleaned] = [join(project.root, "begun"), join(project.root, "cleaned")];
  const timers = vi.spyOn(globalThis, "setTimeout");
  onTestFinished(() => timers.mockRestore());
  const id = await add({
    prompt: `echo half >>work; echo x >>${begun}; sleep 600`,
    timeoutSeconds: 543,
    attempts: 2,
    cleanup: { command: `echo x >>${cleaned}`, verify: `test -f ${cleaned}` },
  });
  // Each attempt's time runs out once it hangs, however long it took to get there.
  for (const attempt of [1, 2]) {
    await soon(() => linesOf(begun)).toHaveLength(attempt);
    const [timeIsUp] = timers.mock.calls.findLast(([, ms]) => ms === 543_000);
    timeIsUp();
  }
  const task = await ended(id);
  expect(task).toMatchObject({ status: "failed", attempt: 2, error: { code: "timeout" } });
  expect(readFileSync(cleaned, "utf8")).toBe("x\nx\n");
  expect(project.git("show", `${project.git("for-each-ref", "--format=%(refname)", "refs/ambit/kept")}:work`)).toBe(
    "half",
  );
});

test("a clean-up that cannot be verified fails the task", async () => {
  const { run, log } = await start();
  const task = await run({ prompt: "true", cleanup: { command: "true", verify: "false" } });
  expect(await log({ action: "clean_up_task" })).toMatchObject([
    { outcome: "failed", detail: { task: task.id, verified: false } },
  ]);
  expect(task).toMatchObject({ status: "failed", attempt: 1, error: { code: "cleanup_failed" } });
});

test("a bug fix needs a test that fails without it", async () => {
  const { run } = await start({ files: { value: "1\n" } });
  const fix = (test) =>
    run({ prompt: `echo 2 >value; ${test}`, checks: ["sh test.sh"], failsBefore: ["test.sh"], attempts: 1 });
  const [shown, idle] = await Promise.all([fix("echo grep 2 value >test.sh"), fix("echo true >test.sh")]);
  expect([shown.status, idle.error.code]).toEqual(["succeeded", "test_passes_before"]);
});

test("a repository made inside an enclave is committed as plain files", async () => {
  const { run, project } = await start();
  const task = await run({ prompt: "git init -q inner && echo kept >inner/file" });
  expect(project.git("show", `${task.commit}:inner/file`)).toBe("kept");
});

test("with no sandbox a run is refused, with the fix", async () => {
  const project = makeRepository();
  project.write("bin/bwrap", "#!/bin/sh\necho no namespaces >&2; exit 1\n");
  chmodSync(project.path("bin/bwrap"), 0o755);
  const { run } = await start({ env: { PATH: `${project.path("bin")}:${process.env.PATH}` } });
  const task = await run({ runner: "boxed", prompt: "echo ran" });
  expect(task).toMatchObject({ status: "failed", attempt: 1, error: { code: "sandbox_unavailable" }, output: "" });
  expect(task.error.message).toContain("sandbox: false");
});

describe.skipIf(!hasSandbox)("in the sandbox", () => {
  test("a run cannot read the project's secrets, or keys that a shell exports", async () => {
    const { run, project } = await start({ config: { env: { stores: { dev: { file: "config/keys" } } } } });
    const files = [".env.production", "config/keys", "../home/.zshrc", "ordinary"];
    for (const file of files) project.write(file, `${file}\n`);
    const task = await run({ runner: "boxed", prompt: `cat ${files.map(project.path).join(" ")}; true` });
    expect(task.text).toBe("ordinary\n");
  });

  test("two runs at once share no files, ports or credential", async () => {
    const { add, run, service, project } = await start();
    // The library would let every run write in this folder of the user's.
    const logs = join(project.userHome, ".npm/_logs");
    mkdirSync(logs, { recursive: true });
    const serve = `node -e 'const s = http.createServer((_, r) => r.end()).listen(0, () => console.log("port", s.address().port))'`;
    const first = await add({
      runner: "boxed",
      prompt: `echo private | tee mine ~/mine $TMPDIR/mine ${logs}/mine >/dev/null 2>&1; echo "in $PWD $HOME"; ${serve}`,
    });
    const output = async () => (await service.output(first)).map(({ text }) => text).join("");
    await soon(output).toMatch(/port \d+/);
    const [, work, home, port] = /in (\S+) (\S+)\nport (\d+)/.exec(await output());
    const second = await run({
      runner: "boxed",
      prompt: [
        `cat ${work}/mine ${home}/mine ${home}/tmp/mine ${logs}/mine`,
        `cat /proc/[0-9]*/environ | tr '\\0' '\\n' | grep ^AMBIT_TOKEN= | grep -v "$AMBIT_TOKEN"`,
        `node -e 'net.connect(${port}, () => console.log("reached")).on("error", () => {}).end()'`,
        `printf 'GET / HTTP/1.0\\r\\n\\r\\n' | socat - "PROXY:127.0.0.1:127.0.0.1:${port},proxyport=3128,proxyauth=$(echo "$HTTP_PROXY" | sed 's|.*//||; s|@.*||')"`,
        "echo done",
      ].join("\n"),
    });
    expect(second.text).toBe("done\n");
    expect((await service.get(first)).status).toBe("running");
  });

  test("a run writes only in its enclave, cannot read the node's state, and reaches only the node", async () => {
    const { run, project } = await start({
      config: { agents: { coder: {} }, sources: { plans: { path: "../plans" } } },
      files: { "../plans/secret.md": "closed" },
    });
    project.write("node_modules/installed/index.js", "");
    const other = createServer((_, response) => response.end("reached")).listen(0, "127.0.0.1");
    onTestFinished(() => other.close());
    await soon(() => other.listening).toBe(true);
    const get = (url, init) =>
      `node -e 'fetch(${url}, ${init}).then(r => r.text(), () => "unreachable").then(console.log)'`;
    const task = await run({
      runner: "boxed",
      agent: "coder",
      prompt: [
        "echo inside >mine; git status --short",
        `cat ${project.path("../plans/secret.md")}`,
        "echo broken >.git && echo changed the link",
        `echo x >${project.path("outside")}`,
        `test -r ${join(project.home, "master.key")} && echo read the key`,
        get(`"http://127.0.0.1:${other.address().port}"`, "{}"),
        get(
          'process.env.AMBIT_URL + "/api/actions/whoami"',
          '{method: "POST", headers: {authorization: "Bearer " + process.env.AMBIT_TOKEN}}',
        ),
      ].join("\n"),
      checks: ["test -f mine", "node -r installed -e 0"],
    });
    expect(task.status, task.output + task.error?.message).toBe("succeeded");
    expect(task.text).toMatch(/^\?\? mine\nunreachable\n.*"coder"/);
    expect(project.git("diff", "--name-only", "main", task.commit)).toBe("mine");
    expect(existsSync(project.path("outside"))).toBe(false);
  });
});
