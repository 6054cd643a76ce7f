import { createHmac, type KeyObject, randomBytes, randomUUID } from "node:crypto";
import { existsSync, linkSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { privateKeyFromSeed } from "../protocols/ed25519.ts";
import { AmbitError } from "../protocols/problem.ts";
import { makePrivateFolder, writePrivateFile } from "./files.ts";

export const TOKEN_PREFIX = "ambit_";

/** Names a run that is found again by a key, such as a conversation's id. */
export const runKeyOf = (agent: string, key: string): string => `run:${agent}:${key}`;

/** Every key of a node derives from one file, `master.key`. */
export class Keys {
  readonly #master: Buffer;

  constructor(home: string) {
    const file = join(home, "master.key");
    if (!existsSync(file)) throw new AmbitError("not_found", `No node has run in ${home} yet. Start one: ambit serve`);
    this.#master = readFileSync(file);
    if (this.#master.length !== 32) throw new AmbitError("bad_key", `${file} is damaged. Restore it from a backup.`);
  }

  /** Makes the folder and the key where they are absent. Of replicas that race, one wins and all use its key. */
  static create(home: string): Keys {
    makePrivateFolder(home);
    const file = join(home, "master.key");
    if (!existsSync(file)) {
      const draft = `${file}.${randomUUID()}`;
      writePrivateFile(draft, randomBytes(32));
      try {
        linkSync(draft, file);
      } catch (error) {
        if (!existsSync(file)) throw error;
      } finally {
        rmSync(draft);
      }
    }
    return new Keys(home);
  }

  /** 32 bytes that are the same for a purpose on every start, and unrelated between purposes. */
  bytes(purpose: string): Buffer {
    return createHmac("sha256", this.#master).update(purpose).digest();
  }

  signingKey(purpose: string): KeyObject {
    return privateKeyFromSeed(this.bytes(`ed25519:${purpose}`));
  }

  /** Derived, so that it can be given again although only its hash is stored. It works once the run is opened. */
  runToken(agent: string, key: string): string {
    return TOKEN_PREFIX + this.bytes(runKeyOf(agent, key)).toString("base64url");
  }

  /** Whoever can read the state folder is the operator. */
  operatorToken(): string {
    return TOKEN_PREFIX + this.bytes("operator-token").toString("base64url");
  }
}
