import { createPublicKey, type KeyObject, sign, verify } from "node:crypto";
import type { Kernel } from "../../kernel/feature.ts";
import type { Taint } from "../../kernel/labels.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { newId } from "../../platform/ids.ts";
import type { Db } from "../../platform/store/store.ts";
import { didKeyOf } from "../../protocols/did-key.ts";
import { canonicalJson, digestOf } from "../../protocols/jcs.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";

export interface NewCheckpoint {
  /** A workflow's id, or a Context Graph's. */
  readonly contextGraphId: string;
  readonly agent: string;
  readonly label?: string;
  readonly contextSnapshot: JsonObject;
  readonly agentState: JsonObject;
  readonly taint: Taint;
  /** By default the agent's latest checkpoint of the same context. */
  readonly supersedes?: string;
}

export interface Checkpoint extends NewCheckpoint {
  readonly id: string;
  readonly timestamp: string;
  readonly contentHash: string;
  /** The signature of the checkpoint that it supersedes, so that the chain cannot be rewritten. */
  readonly previousSignature?: string;
  readonly signer: string;
  /** Ed25519, over the RFC 8785 form of every other field. */
  readonly signature: string;
}

const hashOf = ({
  contextSnapshot,
  agentState,
  timestamp,
}: Pick<Checkpoint, "contextSnapshot" | "agentState" | "timestamp">): string =>
  digestOf({ contextSnapshot, agentState, timestamp });

/** Immutable, signed and chained records of where some work stood. */
export class Checkpoints {
  readonly #kernel: Kernel;
  #signingKey: KeyObject | undefined;

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
  }

  get #key(): KeyObject {
    this.#signingKey ??= this.#kernel.keys.signingKey("work-checkpoints");
    return this.#signingKey;
  }

  async find(id: string, db: Db = this.#kernel.store.db): Promise<Checkpoint | undefined> {
    const row = await db.selectFrom("work_checkpoints").select("body").where("id", "=", id).executeTakeFirst();
    return row && JSON.parse(row.body);
  }

  /** Newest first. */
  async list({ agent, subject }: { agent?: string; subject?: string }, limit: number): Promise<Checkpoint[]> {
    let query = this.#kernel.store.db.selectFrom("work_checkpoints").select("body");
    if (agent) query = query.where("agent", "=", agent);
    if (subject) query = query.where("subject", "=", subject);
    return (await query.orderBy("id", "desc").limit(limit).execute()).map((row) => JSON.parse(row.body));
  }

  async latest(db: Db, agent: string, subject: string): Promise<{ seq: number; checkpoint: Checkpoint } | undefined> {
    const rows = db
      .selectFrom("work_checkpoints")
      .select(["seq", "body"])
      .where("agent", "=", agent)
      .where("subject", "=", subject);
    const row = await rows.orderBy("seq", "desc").limit(1).executeTakeFirst();
    return row && { seq: row.seq, checkpoint: JSON.parse(row.body) };
  }

  async add(tx: Tx, wanted: NewCheckpoint): Promise<Checkpoint> {
    const { agent, contextGraphId: subject } = wanted;
    const latest = await this.latest(tx.db, agent, subject);
    const previous = wanted.supersedes ? await this.find(wanted.supersedes, tx.db) : latest?.checkpoint;
    if (wanted.supersedes && previous?.agent !== agent)
      throw new AmbitError("not_found", "There is no such earlier checkpoint.");
    // A broken character has no canonical form, and must not keep a workflow from ending.
    const content: NewCheckpoint = JSON.parse(this.#kernel.secrets.redactJson(JSON.stringify(wanted)), (_, value) =>
      typeof value === "string" ? value.toWellFormed() : value,
    );
    const dated = { ...content, id: `urn:checkpoint:${newId()}`, timestamp: new Date(tx.now).toISOString() };
    const links = { supersedes: previous?.id, previousSignature: previous?.signature };
    const unsigned = { ...dated, ...links, contentHash: hashOf(dated), signer: didKeyOf(this.#key) };
    const checkpoint = {
      ...unsigned,
      signature: sign(null, Buffer.from(canonicalJson(unsigned)), this.#key).toString("base64url"),
    };
    const row = { id: dated.id, subject, agent, seq: (latest?.seq ?? 0) + 1, body: JSON.stringify(checkpoint) };
    await tx.db.insertInto("work_checkpoints").values(row).execute();
    return checkpoint;
  }

  /** Throws `checkpoint_invalid` unless it, and each that it supersedes, is as it was signed. */
  async verify(id: string): Promise<void> {
    const key = createPublicKey(this.#key);
    let expected: { id?: string; signature?: string } = { id };
    while (expected.id) {
      const found = await this.find(expected.id);
      const { signature = "", ...unsigned } = found ?? {};
      const intact =
        found?.id === expected.id &&
        (expected.signature ?? signature) === signature &&
        found.contentHash === hashOf(found) &&
        verify(null, Buffer.from(canonicalJson(unsigned)), key, Buffer.from(signature, "base64url"));
      if (!intact)
        throw new AmbitError("checkpoint_invalid", `${expected.id} is missing or has been altered.`, { status: 409 });
      expected = { id: found.supersedes, signature: found.previousSignature };
    }
  }
}
