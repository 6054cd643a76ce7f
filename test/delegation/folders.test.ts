import { hash, randomUUID } from "node:crypto";
import { copyFileSync, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { verifyBundle } from "../../src/features/delegation/folder/bundle.ts";
import { runDemo } from "../../src/features/delegation/folder/demo.ts";
import { readIdentity, writeIdentity } from "../../src/features/delegation/folder/identity.ts";
import { FolderNode } from "../../src/features/delegation/folder/run-once.ts";
import { FilesystemTransport } from "../../src/features/delegation/transports/filesystem.ts";
import { sha256 } from "../../src/protocols/faw/documents.ts";
import { FawIdentity } from "../../src/protocols/faw/identity.ts";
import { makeProject } from "../support/project.ts";
import { delegationFrom } from "./documents.ts";

const [ISSUER, EXECUTOR] = ["urn:faw:issuer", "urn:faw:executor"];

test("the commands take a delegation from new identities to verified evidence", async () => {
  const project = makeProject({ files: { "in put é.txt": "hello" } });
  const run = async (...args) => {
    const { code, stderr, json } = await project.cli(["delegation", ...args, "--json"]);
    expect(code, stderr).toBe(0);
    return json();
  };
  const as = (me, other) => ["--identity", me, "--trust", other, "--transport-root", "t", "--state-dir", `${me}/state`];
  const [{ keys }] = await Promise.all([
    run("init", "--node-id", ISSUER, "--out", "a"),
    run("init", "--node-id", EXECUTOR, "--out", "b"),
  ]);
  expect(statSync(project.path(`a/keys/${keys[0].kid}.key`)).mode & 0o777).toBe(0o600);
  expect((await project.cli(["delegation", "init", "--out", "a"])).stderr).toContain("[conflict]");
  expect((await run("revoke", keys[0].kid, "--identity", "a")).keys.map(({ status }) => status)).toEqual([
    "revoked",
    "active",
  ]);
  await run("rotate", "--identity", "b");
  // The Python node's `verify` commands crash on --trust, and refuse a rotated head.
  expect(await run("verify", "b/.well-known/faw-node.json")).toMatchObject({ ok: true, head_sequence: 2 });

  const { attemptId } = await run("issue", EXECUTOR, "hash_file", "--ref", "./in put é.txt", ...as("a", "b"));
  const keep = (node, name) => {
    const inbox = project.path(`t/urn_faw_${node}/inbox`);
    copyFileSync(`${inbox}/${readdirSync(inbox).find((file) => file.endsWith(".msg"))}`, project.path(name));
  };
  keep("executor", "delegation.json");
  expect(await run("list", "--state-dir", "a/state")).toMatchObject([{ attempt_id: attemptId }]);
  const { receipts } = await run("run-once", "--role", "executor", "--work-dir", "work", ...as("b", "a"));
  const [{ location }] = receipts[0].artifacts;
  expect(readFileSync(project.path(location), "utf8")).toContain('"input": "in put \\u00e9.txt"');
  keep("issuer", "receipt.json");
  const verdicts = await Promise.all([
    run("verify", "delegation.json", "--trust", "a", "--local-node-id", EXECUTOR, "--replay", "b/state/replay"),
    run("verify", "receipt.json", "--trust", "b/node.json", "--pending", "a/state/pending"),
  ]);
  expect(verdicts).toMatchObject([{ ok: true, deduplicated: true, replay_state: "terminal" }, { ok: true }]);
  await run("run-once", "--role", "issuer", ...as("a", "b"));
  // There, closed delegations are listed as outstanding, and such a receipt fails as evidence.
  expect(await run("list", "--state-dir", "a/state")).toEqual([]);
  const parts = {
    issuer_state: "a/node.json",
    executor_state: "b/node.json",
    delegation: "delegation.json",
    receipt: "receipt.json",
  };
  project.write(
    "bundle.json",
    JSON.stringify({ evidence_format: "faw-evidence-bundle", format_version: 1, ...parts, artifacts: [location] }),
  );
  expect((await verifyBundle(project.folder)).hops).toMatchObject([{ status: "succeeded" }]);
  expect((await project.cli(["delegation", "run-once"])).code).toBe(2);
});

test("the demo ends in a bundle that verifies", async () => {
  const { code, stdout } = await makeProject().cli(["delegation", "demo", "--workdir", "demo"]);
  expect([code, stdout]).toEqual([0, expect.stringMatching(/^evidence: OK/)]);
});

test("a bundle's files may be saved again, and one that is damaged is named", async () => {
  const project = makeProject();
  const bundle = await runDemo(project.folder);
  const resave = (name, change) => project.write(`evidence/${name}`, change(readFileSync(`${bundle}/${name}`, "utf8")));
  const onWindows = (text) => JSON.stringify(JSON.parse(text), null, "\t").replaceAll("\n", "\r\n");
  for (const name of ["delegation.json", "receipt.json"]) resave(name, onWindows);
  for (const name of ["bundle.json", "issuer/node.json"]) resave(name, (text) => `\uFEFF${onWindows(text)}`);
  expect((await verifyBundle(bundle)).hops).toMatchObject([{ status: "succeeded" }]);
  resave("artifacts/result.json", onWindows);
  await expect(verifyBundle(bundle)).rejects.toThrow("line endings");
  resave("receipt.json", (text) => `\uFEFF${text}`);
  await expect(verifyBundle(bundle)).rejects.toThrow("receipt.json: The document starts with a byte-order mark");
  for (const [text, cause] of [
    ['{\n"a": 1,\n}', "on line 3 a comma comes last"],
    ["// ours\n{}", 'on line 1 it has "// ours'],
    ["{\u201Ca\u201D: 1}", 'it has "\u201Ca'],
    ["", "it ends too soon"],
  ]) {
    resave("bundle.json", () => text);
    await expect(verifyBundle(bundle)).rejects.toThrow(cause);
  }
});

test("an identity with a damaged key does not load", () => {
  const [project, identity] = [makeProject(), FawIdentity.create({}, Date.now())];
  writeIdentity(project.path("a"), identity);
  project.write(`a/keys/${identity.signer.kid}.key`, Buffer.alloc(32));
  expect(() => readIdentity(project.path("a"))).toThrow("missing or damaged");
});

describe("faults of the Python executor that are absent here", () => {
  function setUp(options) {
    const project = makeProject({ files: { "data/in.txt": "hello", "secret.txt": "secret" } });
    const [issuer, identity] = [ISSUER, EXECUTOR].map((id) => FawIdentity.create({}, Date.now() - 3_600_000, id));
    const [transport, sender] = [EXECUTOR, ISSUER].map((id) => new FilesystemTransport(project.path("t"), id));
    const trust = [{ chain: issuer.chain, pinnedAt: Date.now() }];
    const places = { stateDir: project.path("state"), readRoots: [project.folder] };
    const node = new FolderNode({ identity, trust, transport, ...places, ...options?.(project) });
    const hashing = (name, content, { scope = [name], ...change } = {}, at = undefined) =>
      delegationFrom(
        issuer,
        EXECUTOR,
        (body) => ({
          input: { kind: "refs", refs: [{ location: project.path(name), digest: sha256(content) }] },
          authority: {
            ...body.authority,
            filesystem_scope: scope ? { read_paths: scope.map(project.path) } : undefined,
          },
          ...change,
        }),
        at,
      );
    const send = (body, id = randomUUID()) => sender.send({ id, to: EXECUTOR, body });
    const answer = async (body) => (await send(body).then(() => node.runOnce())).receipts[0];
    return { project, node, hashing, send, answer };
  }

  test("ceilings hold while the work runs", async () => {
    const { hashing, answer } = setUp();
    const under = (budget) => answer(hashing("data/in.txt", "hello", { budget }));
    expect(await under({ max_output_bytes: 1 })).toMatchObject({
      status: "failed",
      artifacts: [],
      failure: { code: "budget.exceeded" },
    });
    expect(await under({ max_wall_seconds: 0 })).toMatchObject({ status: "timed_out", artifacts: [] });
    expect((await under({ max_output_bytes: 8192 })).status).toBe("succeeded");
  });

  test("hash_file reads only what is in scope, and says nothing of other files", async () => {
    const { project, hashing, answer } = setUp(({ path }) => ({ readRoots: [path("data")] }));
    symlinkSync(project.path("secret.txt"), project.path("data/link"));
    const failures = [];
    for (const [name, content, terms] of [
      ["data/in.txt", "hello", { scope: null }],
      ["data/in.txt", "hello", { scope: ["data"] }],
      ["data/in.txt", "a guess"],
      ["data/absent", "hello"],
      ["data/link", "secret"],
    ]) {
      failures.push((await answer(hashing(name, content, terms))).failure);
    }
    expect(failures).toEqual(
      Array(5).fill({ code: "runner.error", message: "No file within read_paths has that location and digest." }),
    );
  });

  test("hash_file stays below the current folder unless it is given others", async () => {
    const { hashing, answer } = setUp(() => ({ readRoots: undefined }));
    expect((await answer(hashing("secret.txt", "secret"))).status).toBe("failed");
  });

  test("a refused delegation gets a receipt, and the same one each time", async () => {
    const { hashing, answer } = setUp();
    const costly = hashing("data/in.txt", "hello", { budget: { max_cost_usd: "1" } });
    const receipt = await answer(costly);
    expect(receipt).toMatchObject({ status: "rejected", failure: { code: "budget.unenforceable" } });
    expect(await answer(costly)).toEqual(receipt);
    expect((await answer(hashing("data/in.txt", "hello", {}, Date.now() - 1_800_000))).failure.code).toBe(
      "temporal.invalid",
    );
  });

  test("a bad message is set aside, and the next is handled", async () => {
    const { node, hashing, send } = setUp();
    await send(hashing("data/in.txt", "hello", { deadline: "2027-02-30T00:00:00Z" }), "0");
    await send(hashing("data/in.txt", "hello"), "1");
    expect((await node.runOnce()).messages).toMatchObject([{ code: "schema.invalid" }, { outcome: "accepted" }]);
    expect((await node.runOnce()).messages).toEqual([]);
  });

  test("an empty replay file ends its attempt without running it", async () => {
    const { project, hashing, answer } = setUp();
    const text = hashing("data/in.txt", "hello");
    project.write(`state/replay/${hash("sha256", ISSUER).slice(0, 24)}/${JSON.parse(text).body.attempt_id}.json`, "");
    expect(await answer(text)).toMatchObject({ status: "failed", failure: { code: "outcome_unknown" } });
  });
});
