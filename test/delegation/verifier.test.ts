import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Chain } from "../../src/protocols/faw/chain.ts";
import { readDocument, signDocument } from "../../src/protocols/faw/documents.ts";
import { checkNarrows } from "../../src/protocols/faw/hops.ts";
import { FawIdentity } from "../../src/protocols/faw/identity.ts";
import { attempt } from "../../src/protocols/faw/refusal.ts";
import { parseStrict } from "../../src/protocols/faw/strict-json.ts";
import { nanosAt, nanosOf } from "../../src/protocols/faw/time.ts";
import { DEFAULT_POLICY, verifyDocument } from "../../src/protocols/faw/verify.ts";
import { delegationFrom } from "./documents.ts";

const [NOW, HOUR, LOCAL] = [Date.UTC(2027, 0, 10), 3_600_000, "urn:faw:local"];
const issuer = FawIdentity.create({}, NOW - HOUR);
const made = (change, at = NOW, by = issuer) => delegationFrom(by, LOCAL, change, at);
const codeOf = (text, { policy, ...more } = {}) =>
  verifyDocument(Buffer.from(text), {
    ...{ kind: "faw-delegation", trust: issuer.chain, now: nanosAt(NOW), pinnedAt: nanosAt(NOW), localNodeId: LOCAL },
    policy: { ...DEFAULT_POLICY, ...policy },
    ...more,
  }).reason_code;

describe("strict parsing", () => {
  const [SYNTAX, NUMBER] = ["parse.invalid_json", "canonicalization.number_out_of_domain"];
  test.each([
    ...["", "\uFEFF{}", "{}x", "[]", "1", '{"a":01}', '{"a":1,}', '{"a":"\n"}', '{"a":"\\x"}', '{"a":1,"a":2'].map(
      (text) => [text, SYNTAX],
    ),
    ...["NaN", "-Infinity", "-0", "-0.0", "-1e-999", "9007199254740992", "-9007199254740992"].map((n) => [
      `{"a":${n}}`,
      NUMBER,
    ]),
    ...["1e30", "9007199254740992.0", "1e-999", "-9007199254740991", '"\\ud83d\\ude00"'].map((n) => [
      `{"a":${n}}`,
      undefined,
    ]),
    ['{"a":1,"\\u0061":1}', "parse.duplicate_member"],
    ['{"\\ud800":1}', "parse.invalid_unicode"],
    ['["\\udc00"]', "parse.invalid_unicode"],
    ['{"a":"\\ud800","a":1}', "parse.duplicate_member"],
    ['{"a":1,"a":-0}', NUMBER],
  ])("%j gives %s", (text, code) => expect(attempt(() => parseStrict(Buffer.from(text))).code).toBe(code));

  test("reads what JSON.parse reads, and keeps __proto__ as a member", () => {
    const values = fc.dictionary(
      fc.string(),
      fc.oneof(fc.string({ unit: "binary" }), fc.integer(), fc.array(fc.boolean())),
    );
    const same = (value) =>
      JSON.stringify(parseStrict(Buffer.from(JSON.stringify(value, null, 1)))) === JSON.stringify(value);
    fc.assert(fc.property(values, same), { seed: 7 });
    expect(codeOf(made({ input: { kind: "inline", data: JSON.parse('{"__proto__":{"a":1}}') } }))).toBeUndefined();
    expect(codeOf(made().replace('{"body":{', '{"body":{"__proto__":{},'))).toBe("schema.invalid");
  });

  test("compares times as nanoseconds", () => {
    expect(nanosOf("2026-01-01T00:00:07.000000001Z") - nanosOf("2026-01-01T00:00:07Z")).toBe(1n);
    expect(nanosOf("0001-01-01T00:00:00.2Z")).toBe(-62135596799800000000n);
  });
});

test("the policy's refusals", () => {
  const authority = (more) => (body) => ({ authority: { ...body.authority, ...more } });
  const byCapability = made({ target_node_id: undefined, capability_target: { capability: "hash_file" } });
  expect(codeOf(made())).toBeUndefined();
  expect(codeOf(byCapability)).toBe("audience.mismatch");
  expect(codeOf(byCapability, { policy: { capability_targets: { hash_file: LOCAL } } })).toBeUndefined();
  expect(codeOf(made(authority({ actions: ["other"] })))).toBe("authority.action_denied");
  expect(
    codeOf(made(authority({ actions: ["hash_file", "other"] })), { policy: { allowed_actions: ["hash_file"] } }),
  ).toBe("authority.action_denied");
  expect(codeOf(made(authority({ external_effect_scope: { allowed_effects: ["mail"] } })))).toBe(
    "authority.external_effect_denied",
  );
  for (const budget of [{}, { max_cost_usd: "1" }]) expect(codeOf(made({ budget }))).toBe("budget.unenforceable");
  expect(codeOf(made(), { policy: { max_wall_seconds_cap: 59 } })).toBe("budget.unenforceable");
  const policy = { reject_stale: true };
  expect(codeOf(made(), { policy, pinnedAt: nanosAt(NOW - HOUR) })).toBeUndefined();
  expect(codeOf(made(), { policy, pinnedAt: nanosAt(NOW - HOUR) - 1n })).toBe("trust.stale");
  expect(codeOf(made(), { replay: () => ({ delegation_digest: "other" }) })).toBe("replay.digest_conflict");
});

test("a retired key's earlier documents stand, and its later ones do not", () => {
  const rotated = issuer.rotated(NOW - 1000);
  const trust = rotated.chain;
  expect(codeOf(made({}, NOW - 1001), { trust })).toBeUndefined();
  expect(codeOf(made({}, NOW - 1000), { trust })).toBe("trust.key_not_valid");
  expect(codeOf(made({}, NOW - 1000, rotated), { trust })).toBeUndefined();
  expect(codeOf(made({}, NOW - 1001, rotated), { trust })).toBe("trust.unknown_key");
});

test("a hop may only narrow", () => {
  const parent = JSON.parse(
    made((body) => ({ authority: { ...body.authority, network_scope: { allow_hosts: ["a"] } } })),
  ).body;
  const authority = (more) => ({ authority: { ...parent.authority, ...more } });
  const later = "2028-01-01T00:00:00Z";
  expect(
    attempt(() => checkNarrows({ ...parent, budget: { max_wall_seconds: 1, max_tokens: 5 } }, parent)),
  ).toBeUndefined();
  for (const change of [
    ...[
      { budget: { max_wall_seconds: 61 } },
      { budget: { max_tokens: 1 } },
      { deadline: later },
      authority({ expiry: later }),
    ],
    ...[{ actions: ["other"] }, { external_effect_scope: { allowed_effects: ["external"] } }].map(authority),
    ...[undefined, { allow_hosts: ["b"] }, { allow_ports: [1] }].map((network_scope) => authority({ network_scope })),
  ]) {
    expect(attempt(() => checkNarrows({ ...parent, ...change }, parent))?.code).toBe("authority.widened");
  }
});

describe("faults of the Python node that are absent here", () => {
  test("the body cannot name another issuer", () => {
    expect(codeOf(made({ issuer_node_id: "urn:faw:someone-else" }))).toBe("binding.mismatch");
  });

  test("a revoked key cannot backdate, and no delegation can be dated ahead", () => {
    const trust = issuer.revoked(issuer.signer.kid, NOW - 1000).chain;
    expect(codeOf(made({}, NOW - 5000), { trust })).toBe("trust.key_not_valid");
    expect(codeOf(made({}, NOW + 300 * 24 * HOUR))).toBe("temporal.invalid");
    expect(codeOf(made({}, NOW + 60_000))).toBeUndefined();
  });

  test("impossible dates, huge numbers and deep nesting get codes", () => {
    for (const date of [
      "2027-02-30T00:00:00Z",
      "2027-01-10T24:00:00Z",
      "2027-01-10T23:59:60Z",
      "0000-01-01T00:00:00Z",
      "2027-13-01T00:00:00Z",
    ]) {
      expect(codeOf(made({ deadline: date }))).toBe("schema.invalid");
    }
    for (const number of ["1e999", "9".repeat(5000)])
      expect(codeOf(`{"a":${number}}`)).toBe("canonicalization.number_out_of_domain");
    const many = Array(60_000).fill(1);
    expect(codeOf(made({ input: { kind: "inline", data: { many } } }))).toBeUndefined();
    expect(
      attempt(() => readDocument(made({ input: { kind: "refs", refs: many } }), "faw-delegation")).message,
    ).toContain("50000");
    expect(codeOf(`{"a":${"[".repeat(100_000)}`)).toBe("parse.invalid_json");
    expect(codeOf(made({ capability: `${"a-".repeat(5_000_000)}-` }))).toBe("schema.invalid");
  });

  test("a chain cannot change its node or misname a key, and a retired node signs nothing", () => {
    const { head, headDigest } = issuer.chain;
    const successor = (change, signer = issuer.signer) => {
      const body = { ...head.body, manifest_sequence: 2, previous_manifest_digest: headDigest, ...change };
      return attempt(() => new Chain([head, signDocument("faw-node-manifest", body, signer, NOW - 1000).document]));
    };
    expect(successor({ node_id: "urn:faw:other" }, { ...issuer.signer, nodeId: "urn:faw:other" }).code).toBe(
      "trust.invalid_chain",
    );
    expect(successor({ keys: [{ ...head.body.keys[0], kid: `sha256:${"0".repeat(64)}` }] }).code).toBe(
      "trust.invalid_chain",
    );
    expect(codeOf(made(), { trust: successor({ status: "paused" }) })).toBeUndefined();
    expect(codeOf(made({}, NOW - 5000), { trust: successor({ status: "retired" }) })).toBe("trust.key_not_valid");
  });

  test("trailing newlines, other digits and spare signature bits are refused", () => {
    expect(codeOf(made((body) => ({ task_id: `${body.task_id}\n` })))).toBe("schema.invalid");
    expect(codeOf(made((body) => ({ deadline: `${body.deadline}\n` })))).toBe("schema.invalid");
    expect(codeOf(made((body) => ({ deadline: body.deadline.replace("2", "٢") })))).toBe("schema.invalid");
    const respelt = made().replace(/(?<="value":"[\w-]{85})./, (last) => String.fromCharCode(last.charCodeAt(0) + 1));
    expect(codeOf(respelt)).toBe("signature.invalid");
  });
});
