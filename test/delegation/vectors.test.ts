import { appendFileSync, cpSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Ajv from "ajv/dist/2020.js";
import { describe, expect, test } from "vitest";
import { verifyBundle } from "../../src/features/delegation/folder/bundle.ts";
import { readTrust } from "../../src/features/delegation/folder/identity.ts";
import { PendingFiles, ReplayFiles } from "../../src/features/delegation/folder/stores.ts";
import { hashFile } from "../../src/features/delegation/hash-file.ts";
import { FilesystemTransport } from "../../src/features/delegation/transports/filesystem.ts";
import { privateKeyFromSeed } from "../../src/protocols/ed25519.ts";
import { kidOf, readDocument, sha256, signText, wireText } from "../../src/protocols/faw/documents.ts";
import { answerCase } from "../../src/protocols/faw/harness.ts";
import { SCHEMAS } from "../../src/protocols/faw/schemas.ts";
import { parseStrict } from "../../src/protocols/faw/strict-json.ts";
import { nanosOf } from "../../src/protocols/faw/time.ts";
import { authenticate, verifyDocument } from "../../src/protocols/faw/verify.ts";
import { canonicalJson } from "../../src/protocols/jcs.ts";
import { findVectors } from "../support/programs.ts";
import { makeProject } from "../support/project.ts";

const root = findVectors("delegation");
const bytes = (...path) => readFileSync(join(root, ...path));
const json = (...path) => JSON.parse(bytes(...path));
const line = (...path) =>
  bytes(...path)
    .toString()
    .trim();

describe.skipIf(!root)("FAW's own test data", () => {
  const suite = "conformance/v0.2";
  const requestFor = (fixture) =>
    JSON.stringify({
      ...fixture,
      ...{ harness_version: "1", protocol_version: "0.2", request_id: fixture.id },
      document_bytes_b64: bytes(suite, fixture.bytes).toString("base64"),
      trust_chain: fixture.trust_chain.map((path) => ({ bytes_b64: bytes(suite, path).toString("base64") })),
    });
  const answerFor = ({ id, expect: verdict, expected_category }) => ({
    ...{ harness_version: "1", protocol_version: "0.2", request_id: id, verdict },
    ...(expected_category && { category: expected_category }),
  });

  test("every conformance case gets its verdict, from the command too", async () => {
    const { fixtures } = json(suite, "manifest.json");
    expect(fixtures.length).toBeGreaterThanOrEqual(20);
    expect(fixtures.map((each) => answerCase(requestFor(each)))).toEqual(fixtures.map(answerFor));
    for (const fixture of [fixtures[0], fixtures.at(-1)]) {
      const { code, json } = await makeProject().cli(["delegation", "harness"], { input: requestFor(fixture) });
      expect([code, json()]).toEqual([0, answerFor(fixture)]);
    }
  });

  test.each(["numbers", "strings", "unicode", "nested"])("canonical form: %s", (name) => {
    const canonical = canonicalJson(parseStrict(bytes(`vectors/canonicalization/${name}.json`)));
    expect(Buffer.from(canonical).toString("hex")).toBe(line(`vectors/canonicalization/${name}.canonical.hex`));
  });

  test("signatures and digests", () => {
    const pair = json("vectors/signatures/keypair.json");
    const key = privateKeyFromSeed(Buffer.from(pair.private_key_b64url, "base64url"));
    const message = canonicalJson(json("vectors/signatures/message.json"));
    expect(Buffer.from(message).toString("hex")).toBe(line("vectors/signatures/message-canonical.hex"));
    expect(sha256(message)).toBe(line("vectors/signatures/content-digest"));
    expect([kidOf(key), signText(message, key)]).toEqual([pair.kid, pair.signature_value_b64url]);
    for (const [name, signer] of [
      ["delegation", "issuer"],
      ["receipt", "executor"],
    ]) {
      const signed = readDocument(bytes(`vectors/${name}s/${name}.json`), `faw-${name}`);
      expect(signed.digest).toBe(line(`vectors/${name}s/${name}-digest`));
      authenticate(signed, readTrust(join(root, `vectors/${name}s/${signer}-manifest.json`)).chain);
    }
    expect(sha256(bytes("vectors/receipts/artifact.bin"))).toBe(line("vectors/receipts/artifact-digest"));
  });

  test("the recorded exchange with the Python node", async () => {
    const expected = json("exchange/expected.json");
    const at = (path) => join(root, "exchange", path);
    const clock = { now: nanosOf(expected.now), pinnedAt: nanosOf(expected.pinned_at) };
    const inbox = new FilesystemTransport(at("1-delegation-sent"), expected.executor_node_id);
    const [id] = await inbox.poll();
    const [sent, answered] = [await inbox.read(id), bytes("exchange", expected.receipt)];
    const [delegation, receipt] = [readDocument(sent, "faw-delegation"), readDocument(answered, "faw-receipt")];
    expect([wireText(delegation), wireText(receipt)]).toEqual([sent.toString(), answered.toString()]);
    expect([delegation.digest, receipt.digest]).toEqual([expected.delegation_digest, expected.receipt_digest]);
    const asExecutor = {
      kind: "faw-delegation",
      trust: readTrust(at("issuer")).chain,
      localNodeId: expected.executor_node_id,
    };
    expect(verifyDocument(sent, { ...clock, ...asExecutor })).toMatchObject({ ok: true, freshness: "fresh" });
    const asIssuer = (record) => ({
      kind: "faw-receipt",
      trust: readTrust(at("executor")).chain,
      pending: () => json("exchange", record),
    });
    expect(verifyDocument(answered, { ...clock, ...asIssuer("pending-outstanding.json") }).ok).toBe(true);
    expect(verifyDocument(answered, { ...clock, ...asIssuer("pending-terminal.json") }).reason_code).toBe(
      "receipt.already_terminal",
    );
    const artifact = await hashFile(delegation.document.body, expected.executor_node_id, {
      base: at("."),
      roots: [at(".")],
    });
    expect(artifact).toBe(bytes("exchange", expected.artifact).toString());

    // What Ambit writes for the same exchange is what the Python node wrote.
    const project = makeProject();
    const to = expected.executor_node_id;
    await new FilesystemTransport(project.path("t"), expected.issuer_node_id).send({ id, to, body: sent.toString() });
    const [executor, issuer] = ["urn_faw_interop-executor", "urn_faw_interop-issuer"];
    for (const path of [
      `${executor}/inbox/${id}.msg`,
      `${executor}/inbox/${id}.meta`,
      `${issuer}/outbox/${executor}/${id}.delivered`,
    ]) {
      expect(readFileSync(project.path(`t/${path}`))).toEqual(bytes("exchange/1-delegation-sent", path));
    }
    const undated = (record) => ({ ...record, created_at: undefined, updated_at: undefined });
    const [pending, replay] = [new PendingFiles(project.path("pending")), new ReplayFiles(project.path("replay"))];
    pending.register(delegation);
    pending.close(receipt.document);
    replay.end(delegation, receipt.document);
    expect(undated(pending.find(expected.task_id, expected.attempt_id))).toEqual(
      undated(json("exchange/pending-terminal.json")),
    );
    expect(undated(replay.find(expected.issuer_node_id, expected.attempt_id))).toEqual(
      undated(json("exchange/replay-terminal.json")),
    );
  });

  test("the example bundle verifies, and a changed one does not", async () => {
    const project = makeProject();
    const example = join(root, "examples/evidence-bundle");
    const { code, stdout } = await project.cli(["evidence", "verify", example]);
    expect([code, stdout]).toEqual([
      0,
      expect.stringMatching(/^evidence: OK\n.*sha256:9b3e4e00.*sha256:03dcad54.*does not prove/s),
    ]);
    const edit = (file, from, to) => (at) => writeFileSync(at(file), readFileSync(at(file), "utf8").replace(from, to));
    const changes = [
      (at) => appendFileSync(at("artifacts/result.json"), " "),
      edit("artifacts/result.json", "hash_file", "hash_fild"),
      edit("delegation.json", "8192", "8193"),
      edit("receipt.json", "succeeded", "failed"),
      edit("bundle.json", "faw-evidence-bundle", "other"),
      edit("bundle.json", /"format_version": 1/, '"format_version": 2'),
      edit("bundle.json", "executor/node.json", "issuer/node.json"),
      edit("bundle.json", '"receipt.json"', JSON.stringify(join(example, "receipt.json"))),
      (at) => rmSync(at("receipt.json")) ?? symlinkSync(join(example, "receipt.json"), at("receipt.json")),
    ];
    for (const [n, change] of changes.entries()) {
      cpSync(example, project.path(`${n}`), { recursive: true });
      change((file) => project.path(`${n}/${file}`));
      await expect(verifyBundle(project.path(`${n}`)), `change ${n}`).rejects.toMatchObject({ name: "AmbitError" });
    }
    expect(await project.cli(["evidence", "verify", "0"])).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/^evidence: FAILED/),
    });
  });

  test.each([
    ["faw-delegation", "delegation", "delegation-source"],
    ["faw-receipt", "receipt", "receipt-source"],
    ["faw-node-manifest", "node-manifest", "rotation-successor-source"],
  ])("the %s schema agrees with the published one on changed documents", (kind, schema, source) => {
    const published = new Ajv({ strict: false }).compile(json(`schemas/${schema}.schema.json`));
    const original = json(suite, `source/${source}.json`);
    const paths = (value, path = []) =>
      Object.entries(value).flatMap(([key, inner]) => [
        [...path, key],
        ...(inner && typeof inner === "object" ? paths(inner, [...path, key]) : []),
      ]);
    const values = [
      undefined,
      null,
      true,
      0,
      -1,
      1.5,
      1e30,
      "",
      "a",
      "a--b",
      "a-",
      "A",
      "😀".repeat(128),
      "a".repeat(129),
      "a".repeat(513),
      [],
      {},
      ["a", "a"],
      { a: 1 },
    ];
    for (const [path, value] of paths(original).flatMap((path) => values.map((value) => [path, value]))) {
      const changed = structuredClone(original);
      path.slice(0, -1).reduce((inner, key) => inner[key], changed)[path.at(-1)] = value;
      const document = JSON.parse(JSON.stringify(changed));
      expect(SCHEMAS[kind].safeParse(document).success, `${path} = ${JSON.stringify(value)}`).toBe(published(document));
    }
  });
});
