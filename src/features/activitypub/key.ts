import { createPrivateKey, createPublicKey, generateKeyPair, type webcrypto } from "node:crypto";
import { promisify } from "node:util";
import type { Kernel } from "../../kernel/feature.ts";

const RSA = { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" };

/** The fediverse needs RSA, which cannot be derived from the master key. So it is made once and stored under it. */
export async function actorKeys(kernel: Kernel): Promise<webcrypto.CryptoKeyPair> {
  const passphrase = kernel.keys.bytes("activitypub-key").toString("hex");
  const stored = kernel.store.db.selectFrom("activitypub_keys").select("pem");
  if (!(await stored.executeTakeFirst())) {
    const { privateKey: pem } = await promisify(generateKeyPair)("rsa", {
      modulusLength: 2048,
      publicKeyEncoding: { type: "spki", format: "pem" },
      privateKeyEncoding: { type: "pkcs8", format: "pem", cipher: "aes-256-cbc", passphrase },
    });
    // Of replicas that race, one wins and all use its key.
    await kernel.commit(({ db }) =>
      db
        .insertInto("activitypub_keys")
        .values({ id: "rsa", pem })
        .onConflict((conflict) => conflict.doNothing())
        .execute(),
    );
  }
  const key = createPrivateKey({ key: (await stored.executeTakeFirstOrThrow()).pem, passphrase });
  const [secret, open] = [key.export({ format: "jwk" }), createPublicKey(key).export({ format: "jwk" })];
  return {
    privateKey: await crypto.subtle.importKey("jwk", secret, RSA, true, ["sign"]),
    publicKey: await crypto.subtle.importKey("jwk", open, RSA, true, ["verify"]),
  };
}
