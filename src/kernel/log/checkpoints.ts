import { hash } from "node:crypto";
import type { Keys } from "../../platform/keys.ts";
import { type Checkpoint, openCheckpoint, signCheckpoint } from "../../protocols/checkpoint.ts";
import { publicKeyBytes } from "../../protocols/ed25519.ts";
import { proveConsistency, verifyConsistency } from "../../protocols/merkle.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { type NoteSigner, verifierKeyOf } from "../../protocols/signed-note.ts";
import type { LogReader } from "./reader.ts";

export interface SignedCheckpoint extends Checkpoint {
  readonly note: string;
  /** The C2SP verifier key. */
  readonly key: string;
}

/** Signs committed heads, and only ones that extend the last stored checkpoint. */
export class Checkpoints {
  readonly verifierKey: string;
  readonly #signer: NoteSigner;
  readonly #log: LogReader;

  constructor(keys: Keys, log: LogReader) {
    const key = keys.signingKey("log");
    // The origin comes from the key, so renaming the project does not start a new log.
    this.#signer = { name: `ambit/${hash("sha256", publicKeyBytes(key)).slice(0, 16)}`, key };
    this.verifierKey = verifierKeyOf(this.#signer);
    this.#log = log;
  }

  async lastStored(): Promise<Checkpoint | undefined> {
    const row = await this.#log.db
      .selectFrom("checkpoints")
      .select("note")
      .orderBy("size", "desc")
      .limit(1)
      .executeTakeFirst();
    return row && openCheckpoint(row.note, this.verifierKey);
  }

  async sign(): Promise<SignedCheckpoint> {
    const last = await this.lastStored();
    const head = await this.#log.head();
    if (last?.size) {
      const proof = last.size <= head.size ? await proveConsistency(this.#log.subtrees, last.size, head.size) : [];
      if (!verifyConsistency(last, head, proof)) {
        throw new AmbitError(
          "log_invalid",
          `The log no longer extends its checkpoint of size ${last.size}. Run: ambit log verify`,
        );
      }
    }
    return { ...head, origin: this.#signer.name, note: signCheckpoint(head, this.#signer), key: this.verifierKey };
  }
}
