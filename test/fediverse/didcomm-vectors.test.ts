import { createPrivateKey, createPublicKey, generateKeyPairSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { generalDecrypt, generalVerify } from "jose";
import { describe, expect, test } from "vitest";
import { didKeyOf } from "../../src/protocols/did-key.ts";
import { encryptLayer } from "../../src/protocols/didcomm/jwe.ts";
import { publicKeysOf, secretKeysOf } from "../../src/protocols/didcomm/keys.ts";
import { pack, unpack } from "../../src/protocols/didcomm/message.ts";
import { privateKeyFromSeed } from "../../src/protocols/ed25519.ts";
import { findVectors } from "../support/programs.ts";

const folder = findVectors("didcomm");
const vector = (name) => (folder ? JSON.parse(readFileSync(join(folder, `${name}.json`), "utf8")) : {});

describe.skipIf(!folder)("the specification's vectors", () => {
  const [keys, documents] = [vector("keys"), vector("did-documents")];
  // The messages hold a slightly different plaintext from the printed one, and Bob's keys misspell "kid".
  const printed = vector("plaintext");
  const message = { ...printed, type: printed.type?.replace("https", "http"), typ: "application/didcomm-plain+json" };
  const keyring = (held) => ({
    secret: (kid) =>
      kid === held ? createPrivateKey({ key: keys.bob.find((key) => key["kid "] === kid), format: "jwk" }) : undefined,
    publicKey(kid, purpose) {
      const key = documents.alice[purpose].find(({ id }) => id === kid)?.publicKeyJwk;
      return key && createPublicKey({ key, format: "jwk" });
    },
  });
  const open = (envelope, held) => unpack(Buffer.from(JSON.stringify(envelope)), keyring(held));
  const flipped = (text) => (text[0] === "A" ? "B" : "A") + text.slice(1);
  const coded = expect.objectContaining({ code: expect.stringMatching(/^didcomm_/) });

  test.each(Object.entries(vector("signed")))("%s verifies, and not once altered", (_, envelope) => {
    expect(open(envelope)).toEqual({ message, encrypted: false, authenticated: true });
    const [signature] = envelope.signatures;
    expect(open({ payload: envelope.payload, ...signature }).message).toEqual(message);
    expect(() => open({ ...envelope, payload: flipped(envelope.payload) })).toThrow(coded);
    const otherKey = { kid: signature.header.kid.replace(/\d$/, (n) => (n % 3) + 1) };
    expect(() => open({ ...envelope, signatures: [{ ...signature, header: otherKey }] })).toThrow(coded);
  });

  test.each(Object.entries(vector("encrypted")))("%s opens with each key, and not once altered", (name, envelope) => {
    for (const { header } of envelope.recipients) {
      const authenticated = name.includes("authcrypt");
      expect(open(envelope, header.kid)).toEqual({ message, encrypted: true, authenticated });
      for (const field of ["iv", "ciphertext", "tag"])
        expect(() => open({ ...envelope, [field]: flipped(envelope[field]) }, header.kid), field).toThrow(coded);
    }
    expect(() => open(envelope, "did:example:carol#key")).toThrow(coded);
  });

  test("a signed message that its recipient passes on is not taken as meant for the next", () => {
    const { publicKey, privateKey } = generateKeyPairSync("x25519");
    const passedOn = encryptLayer(JSON.stringify(vector("signed").eddsa), {
      kid: "did:example:carol#1",
      key: publicKey,
    });
    expect(() => unpack(Buffer.from(passedOn), { ...keyring(), secret: () => privateKey })).toThrow(/to does not name/);
  });
});

test("the X25519 key of a did:key is the one that the method's specification derives", () => {
  const did = "did:key:z6MkhaXgBZDvotDkL5257faiztiGiC2QtKLGpbnnEGta2doK";
  expect(publicKeysOf(did).keyAgreement.kid).toBe(`${did}#z6LSj72tK8brWgZja8NLRwPigth2T9QRiG1uH9oKZuKjdh9p`);
});

test("an independent JOSE library opens and verifies what is sent", async () => {
  const [alice, bob] = [1, 2].map((byte) => {
    const key = privateKeyFromSeed(Buffer.alloc(32, byte));
    return { did: didKeyOf(key), own: secretKeysOf(didKeyOf(key), key), open: publicKeysOf(didKeyOf(key)) };
  });
  const message = { id: "1", type: "test", from: alice.did, to: [bob.did], body: { text: "é😀" } };
  const packed = pack(message, alice.own.authentication, bob.open.keyAgreement);
  const parse = (bytes) => JSON.parse(Buffer.from(bytes).toString());
  const { plaintext } = await generalDecrypt(JSON.parse(packed), bob.own.keyAgreement.key);
  expect(parse((await generalVerify(parse(plaintext), alice.open.authentication.key)).payload)).toMatchObject(message);
});
