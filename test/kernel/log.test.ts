import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { expect, test } from "vitest";
import { leafHash, openCheckpoint, verifyConsistency, verifyInclusion } from "../../dist/index.js";
import { demoFeature } from "../support/demo-feature.ts";
import { fixtureServer } from "../support/mcp.ts";
import { ON_SQLITE, onBothStores } from "../support/postgres.ts";
import { findProgram } from "../support/programs.ts";
import { makeProject, movableClock, refusal, startProject } from "../support/project.ts";

const config = {
  roles: { staff: { allow: ["@demo", "fixture__echo"], ask: ["fixture__hang"] } },
  agents: { coder: { roles: ["staff"] } },
  approvals: { holdSeconds: 0 },
};

async function nodeWithCalls(count, more = {}) {
  const node = await startProject({ config, features: demoFeature().features, env: ON_SQLITE, ...more });
  const coder = await node.agent("coder");
  const calls = (n) => Promise.all(Array.from({ length: n }, (_, at) => coder.request("send", { at })));
  return { ...node, coder, calls, made: await calls(count) };
}

function withFixture(env) {
  const project = makeProject({ env });
  project.configure({ ...config, mcpServers: { fixture: fixtureServer({ CALLS_FILE: project.path("calls") }) } });
  return project;
}

onBothStores("the log", (storeEnv) => {
  test("proves inclusion and consistency, also once payloads have aged out", async () => {
    const clock = movableClock();
    const { operator, calls, made, stop, project } = await nodeWithCalls(70, { env: await storeEnv(), now: clock.now });
    const earlier = await operator.call("log_checkpoint");
    await calls(100);
    await stop();
    clock.advance(15 * 86_400_000);
    const node = await project.start({ ...demoFeature(), now: clock.now });
    expect(await node.operator.call("get_trace", { id: made[0].traceId })).toEqual({
      entries: [expect.anything(), expect.anything()],
    });
    for (const index of [0, 63, 64, 200, 340]) {
      const { leaf, proof, checkpoint } = await node.operator.call("prove_inclusion", { index });
      expect(verifyInclusion(leafHash(leaf), index, proof, openCheckpoint(checkpoint.note, earlier.key))).toBe(true);
    }
    const { proof, checkpoint } = await node.operator.call("prove_consistency", { from: earlier.size });
    expect(verifyConsistency(earlier, checkpoint, proof)).toBe(true);
    expect((await project.cli(["log", "verify"])).code).toBe(0);
  });

  test("after kill -9 under load every acknowledged call is there, and an approved call is not run again", async () => {
    const project = withFixture(await storeEnv());
    const first = await project.serve();
    const coder = await first.agent("coder");
    const { approvalId: id } = (await refusal(coder.call("fixture__hang"))).details;
    await first.operator.call("approve", { id });
    const hanging = refusal(coder.call("await_approval", { id }));
    const acknowledged = [];
    const work = async () => {
      for (;;) acknowledged.push((await coder.request("fixture__echo")).traceId);
    };
    const workers = Promise.allSettled(Array.from({ length: 16 }, work));
    await expect.poll(() => acknowledged.length).toBeGreaterThan(200);
    await first.stop("SIGKILL");
    await Promise.all([workers, hanging]);

    const second = await project.serve();
    const entries = (await project.cli(["log", "--json"])).stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    const outcomes = new Map(entries.map(({ id, outcome }) => [id, outcome]));
    expect(acknowledged.filter((traceId) => outcomes.get(traceId) !== "succeeded")).toEqual([]);
    expect(entries.filter(({ outcome, id }) => outcome === "started" && !outcomes.has(id.slice(0, 36)))).toEqual([]);
    expect(entries.findLast(({ action }) => action === "fixture__hang").outcome).toBe("unknown");
    expect((await refusal(second.as(coder.token).call("fixture__hang"))).code).toBe("outcome_unknown");
    expect(readFileSync(project.path("calls"), "utf8").match(/hang/g)).toHaveLength(1);
    expect((await project.cli(["log", "verify"])).code).toBe(0);
  });
});

test("an export verifies with no node, and fails if it is edited, cut, reordered or extended", async () => {
  const { project, stop } = await nodeWithCalls(3);
  await project.cli(["log", "export", "log.jsonl"]);
  await stop();
  const lines = readFileSync(project.path("log.jsonl"), "utf8").trimEnd().split("\n");
  const verify = async (changed, eol = "\n") => {
    const elsewhere = makeProject({ files: { "log.jsonl": changed.join(eol) } });
    return (await elsewhere.cli(["log", "verify", "log.jsonl"])).code;
  };
  expect([await verify(lines), await verify(lines, "\r\n")]).toEqual([0, 0]);
  const tampered = [
    lines.with(2, lines[2].replace("coder", "other")),
    lines.toSpliced(2, 1),
    lines.toSpliced(-2, 1),
    lines.toSpliced(1, 2, lines[2], lines[1]),
    lines.slice(0, -1),
    [...lines, lines[0]],
  ];
  expect(await Promise.all(tampered.map((each) => verify(each)))).toEqual(tampered.map(() => 1));
});

test("the store fails verification if an entry, a column or a payload is edited", async () => {
  const { project, stop } = await nodeWithCalls(3);
  await stop();
  const file = join(project.home, "ambit.db");
  const original = readFileSync(file);
  for (const edit of [
    "update log set body = replace(body, 'coder', 'other'), agent = 'other' where idx = 2",
    "update log set agent = 'other' where idx = 2",
    "delete from log where idx = 6",
    "update payloads set input = '{}' where idx = 1",
  ]) {
    writeFileSync(file, original);
    new Database(file).exec(edit).close();
    expect(await project.cli(["log", "verify"]), edit).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("log_invalid"),
    });
  }
});

test("a log rewritten with the node's own key fails against an earlier checkpoint", async () => {
  const { project, stop, calls } = await nodeWithCalls(3);
  project.write("earlier", (await project.cli(["log", "checkpoint"])).stdout);
  await calls(1);
  expect((await project.cli(["log", "verify", "--since", "earlier"])).code).toBe(0);
  await stop();
  new Database(join(project.home, "ambit.db"))
    .exec("delete from log; delete from payloads; delete from checkpoints; update log_head set size = 0, frontier = ''")
    .close();
  const rewritten = await project.start(demoFeature());
  for (let n = 0; n < 10; n++) await rewritten.agent("coder");
  await project.cli(["log", "export", "log.jsonl"]);
  for (const file of [[], ["log.jsonl"]]) {
    expect((await project.cli(["log", "verify", ...file])).code).toBe(0);
    expect(await project.cli(["log", "verify", ...file, "--since", "earlier"])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("rewritten"),
    });
  }
});

test("secrets and tokens are nowhere in the state folder, and payloads go past the size limit", async () => {
  const secret = 'planted "secret" value';
  const node = await nodeWithCalls(0, { config: { ...config, retention: { megabytes: 1 } } });
  expect((await node.project.cli(["secret", "set", "PLANTED"], { input: `${secret}\n` })).code).toBe(0);
  const oldest = await node.coder.request("send", { text: `a ${secret}`, token: node.coder.token });
  expect((await node.operator.call("get_trace", { id: oldest.traceId })).input).toEqual({
    text: "a [redacted]",
    token: "[redacted]",
  });
  await node.coder.call("fixture__hang", { secret }).catch(() => {});
  const stored = readdirSync(node.project.home, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile() && entry.name !== "node.lock")
    .map((entry) => execFileSync("cat", [join(entry.parentPath, entry.name)], { encoding: "latin1", maxBuffer: 1e8 }));
  for (const text of ["planted", node.coder.token]) expect(stored.join("")).not.toContain(text);
  let newest;
  for (let n = 0; n < 4; n++) newest = await node.coder.request("send", { text: "x".repeat(200_000) });
  await node.stop();
  const { operator } = await node.project.start(demoFeature());
  expect((await operator.call("get_trace", { id: oldest.traceId })).input).toBeUndefined();
  expect((await operator.call("get_trace", { id: newest.traceId })).input.text).toHaveLength(200_000);
});

const prlimit = findProgram("prlimit");

test.skipIf(!prlimit)("a disk that takes no more refuses actions, loses nothing, and recovers", async () => {
  const project = withFixture(ON_SQLITE);
  const node = await project.serve();
  const coder = await node.agent("coder");
  const before = await coder.request("fixture__echo");
  const limitFiles = (size) => execFileSync(prlimit, ["--pid", String(node.pid), `--fsize=${size}:`]);
  limitFiles(1);
  expect(await refusal(coder.call("fixture__echo"))).toMatchObject({ code: "log_unavailable", status: 503 });
  expect((await refusal(coder.call("whoami"))).code).toBe("log_unavailable");
  limitFiles("unlimited");
  const after = await coder.request("fixture__echo");
  expect((await node.log({ action: "fixture__echo", outcome: "succeeded" })).map(({ id }) => id)).toEqual([
    before.traceId,
    after.traceId,
  ]);
  expect(readFileSync(project.path("calls"), "utf8")).toBe("echo\necho\n");
  expect((await project.cli(["log", "verify"])).code).toBe(0);
});

test("a database from a newer version is refused untouched", async () => {
  const { project, stop } = await nodeWithCalls(1);
  await stop();
  const before = readFileSync(join(project.home, "ambit.db"));
  expect((await refusal(project.start())).code).toBe("newer_store");
  expect(readFileSync(join(project.home, "ambit.db")).equals(before)).toBe(true);
});

test("an export replaces an earlier one, and no other file", async () => {
  const { project } = await nodeWithCalls(1);
  const exportTo = async (file) => (await project.cli(["log", "export", file])).code;
  const before = readFileSync(project.configFile, "utf8");
  expect([await exportTo("log.jsonl"), await exportTo("log.jsonl"), await exportTo("ambit.yaml")]).toEqual([0, 0, 1]);
  expect(readFileSync(project.configFile, "utf8")).toBe(before);
});
