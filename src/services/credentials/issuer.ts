import type { KeyObject } from "node:crypto";
import { publicUrl } from "../../kernel/config/server.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { newId } from "../../platform/ids.ts";
import type { Migrations } from "../../platform/store/migrate.ts";
import type { Db, Tables } from "../../platform/store/store.ts";
import { addProof } from "../../protocols/data-integrity.ts";
import { methodIdOf } from "../../protocols/did.ts";
import { didKeyOf } from "../../protocols/did-key.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { encodeStatusList, LIST_LENGTH } from "../../protocols/status-list.ts";

declare module "../../platform/store/store.ts" {
  interface Tables {
    /** `serial` is its place in the status lists. */
    issued_credentials: { serial: number; id: string; subject: string; document: string; revoked_at: number | null };
    /** Which runs rely on which credentials. `document` is kept for those whose issuer must be asked again. */
    presented_credentials: { issuer: string; id: string; run: string; valid_until: number; document: string | null };
  }
}

export const credentialTables: Migrations = {
  async "verifiable-credentials-1"({ table, index }) {
    await table("issued_credentials", {
      serial: "serial",
      id: "text",
      subject: "text",
      document: "text",
      revoked_at: "bigint?",
    });
    await index("issued_credentials", ["id"], { unique: true });
    await index("issued_credentials", ["subject", "serial"]);
    await table(
      "presented_credentials",
      { issuer: "text", id: "text", run: "text", valid_until: "bigint", document: "text?" },
      ["issuer", "id", "run"],
    );
  },
};

export const VC_CONTEXT = "https://www.w3.org/ns/credentials/v2";
/** The base context defines no terms for types and claims of one's own. */
const CONTEXTS = [VC_CONTEXT, "https://www.w3.org/ns/credentials/undefined-terms/v2"];

export interface Wanted {
  readonly subject: string;
  readonly type: string;
  readonly validForSeconds: number;
  readonly claims?: JsonObject;
}

export type Issued = JsonObject & { readonly id: string; readonly type: string[]; readonly validUntil: string };

export function issuedRow(db: Db, id: string): Promise<Tables["issued_credentials"] | undefined> {
  return db.selectFrom("issued_credentials").selectAll().where("id", "=", id).executeTakeFirst();
}

/** The node as an issuer. It signs as a `did:key`, so its credentials verify offline and outlast a change of address. */
export class Issuer {
  readonly key: KeyObject;
  readonly did: string;
  readonly #kernel: Kernel;

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
    this.key = kernel.keys.signingKey("issuer");
    this.did = didKeyOf(this.key);
  }

  /** Checks no rights. */
  async issue({ db, now }: Tx, { subject, type, validForSeconds, claims }: Wanted): Promise<Issued> {
    const latest = await db
      .selectFrom("issued_credentials")
      .select("serial")
      .orderBy("serial", "desc")
      .limit(1)
      .executeTakeFirst();
    const serial = (latest?.serial ?? -1) + 1;
    const credential = this.#sign(now, {
      id: `urn:uuid:${newId()}`,
      type: ["VerifiableCredential", type],
      validUntil: new Date(now + validForSeconds * 1000).toISOString(),
      credentialSubject: { ...claims, id: subject, capability: type },
      credentialStatus: {
        type: "BitstringStatusListEntry",
        statusPurpose: "revocation",
        statusListIndex: String(serial % LIST_LENGTH),
        statusListCredential: this.#listUrl(Math.floor(serial / LIST_LENGTH)),
      },
    });
    const row = { serial, id: credential.id, subject, document: JSON.stringify(credential), revoked_at: null };
    await db.insertInto("issued_credentials").values(row).execute();
    return credential;
  }

  /** Valid for five minutes, so that an old copy cannot hide a revocation for long. */
  async statusList(list: number): Promise<JsonObject> {
    const revoked = await this.#kernel.store.db
      .selectFrom("issued_credentials")
      .select("serial")
      .where("revoked_at", "is not", null)
      .where("serial", ">=", list * LIST_LENGTH)
      .where("serial", "<", (list + 1) * LIST_LENGTH)
      .execute();
    const [id, now] = [this.#listUrl(list), this.#kernel.now()];
    const encodedList = encodeStatusList(revoked.map(({ serial }) => serial % LIST_LENGTH));
    return this.#sign(now, {
      id,
      type: ["VerifiableCredential", "BitstringStatusListCredential"],
      validUntil: new Date(now + 300_000).toISOString(),
      credentialSubject: { id: `${id}#list`, type: "BitstringStatusList", statusPurpose: "revocation", encodedList },
    });
  }

  #listUrl(list: number): string {
    return `${publicUrl(this.#kernel)}/credentials/status/${list}`;
  }

  #sign<Fields extends JsonObject>(now: number, fields: Fields): Fields {
    const created = new Date(now).toISOString();
    return addProof({ "@context": CONTEXTS, issuer: this.did, validFrom: created, ...fields }, this.key, {
      created,
      verificationMethod: methodIdOf(this.did, this.key),
      proofPurpose: "assertionMethod",
    });
  }
}
