import { readFileSync } from "node:fs";
import { join } from "node:path";
import { base58 } from "@scure/base";
import { describe, expect, test } from "vitest";
import { addProof, hasValidProof } from "../../src/protocols/data-integrity.ts";
import { didWebUrl, keyFor, resolveDidKey } from "../../src/protocols/did.ts";
import { didKeyOf } from "../../src/protocols/did-key.ts";
import { privateKeyFromSeed, publicKeyBytes } from "../../src/protocols/ed25519.ts";
import { encodeStatusList, statusBit } from "../../src/protocols/status-list.ts";
import { findVectors } from "../support/programs.ts";

const folder = findVectors("credentials");
const read = (name) => JSON.parse(readFileSync(join(folder, name), "utf8"));

describe.skipIf(!folder)("W3C vectors", () => {
  test("eddsa-jcs-2022 signs to the published proof, which verifies until it is altered", () => {
    const [signed, pair] = [read("eddsa-jcs-2022/signedJCS.json"), read("eddsa-jcs-2022/keyPair.json")];
    const key = privateKeyFromSeed(base58.decode(pair.privateKeyMultibase.slice(1)).subarray(2));
    const { verificationMethod, created, proofPurpose } = signed.proof;
    expect(addProof(read("eddsa-jcs-2022/unsigned.json"), key, { verificationMethod, created, proofPurpose })).toEqual(
      signed,
    );
    const resolved = keyFor(resolveDidKey(verificationMethod.split("#")[0]), verificationMethod, proofPurpose);
    expect(hasValidProof(signed, resolved)).toBe(true);
    expect(hasValidProof({ ...signed, name: "Other" }, resolved)).toBe(false);
    expect(hasValidProof({ ...signed, "@context": ["https://other.example/"] }, resolved)).toBe(false);
  });

  test("each did:key follows from its seed, and resolves to its key", () => {
    for (const [did, { seed }] of Object.entries(read("did-key/ed25519-x25519.json"))) {
      const key = privateKeyFromSeed(Buffer.from(seed, "hex"));
      const document = resolveDidKey(did);
      expect(didKeyOf(key)).toBe(did);
      expect(publicKeyBytes(keyFor(document, document.authentication[0], "authentication"))).toEqual(
        publicKeyBytes(key),
      );
    }
  });
});

test("a did:web maps to one address", () => {
  expect(didWebUrl("did:web:id.example")).toBe("https://id.example/.well-known/did.json");
  expect(didWebUrl("did:web:id.example%3A3000:user:a")).toBe("https://id.example:3000/user/a/did.json");
  for (const did of ["did:web:a.example%2Fb", "did:web:a.example:..:b", "did:web:"])
    expect(() => didWebUrl(did)).toThrow("did:web");
});

test("a status list has exactly the bits that were set", () => {
  const list = encodeStatusList([0, 9]);
  expect([0, 1, 8, 9, 131_072].map((index) => statusBit(list, index))).toEqual([true, false, false, true, undefined]);
});
