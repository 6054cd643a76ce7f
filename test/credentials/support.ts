import { generateKeyPairSync, randomUUID } from "node:crypto";
import { addProof } from "../../src/protocols/data-integrity.ts";
import { methodIdOf } from "../../src/protocols/did.ts";
import { didKeyOf } from "../../src/protocols/did-key.ts";

const CONTEXT = { "@context": ["https://www.w3.org/ns/credentials/v2"] };

/** Someone outside the node, with a made-up key. */
export function party(named) {
  const key = generateKeyPairSync("ed25519").privateKey;
  const did = named ?? didKeyOf(key);
  const sign = (document, options) =>
    addProof({ ...CONTEXT, ...document }, key, { verificationMethod: methodIdOf(did, key), ...options });
  return {
    did,
    key,
    issue: (subject, type, more) =>
      sign(
        {
          id: `urn:uuid:${randomUUID()}`,
          type: ["VerifiableCredential", type],
          issuer: did,
          credentialSubject: { id: subject },
          ...more,
        },
        { proofPurpose: "assertionMethod" },
      ),
    async presentation({ url }, verifiableCredential = [], options = {}) {
      const { challenge, domain } = await (await fetch(`${url}/login/challenge`, { method: "POST" })).json();
      return sign(
        { type: ["VerifiablePresentation"], holder: did, verifiableCredential },
        { proofPurpose: "authentication", challenge, domain, ...options },
      );
    },
  };
}

/** A client, or the problem that the login was refused with. */
export async function logIn(node, presentation) {
  const reply = await (await fetch(`${node.url}/login`, { method: "POST", body: JSON.stringify(presentation) })).json();
  return reply.token ? node.as(reply.token, reply.run) : reply;
}

export const rolesOf = async (client) => (await client.call("whoami")).roles;
