import type { KeyObject } from "node:crypto";
import type { Keys } from "../../platform/keys.ts";
import type { Db } from "../../platform/store/store.ts";
import { didKeyOf } from "../../protocols/did-key.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { ANONYMOUS, OPERATOR } from "../config/core.ts";
import { unknownName } from "../config/document.ts";
import type { Config } from "../config/load.ts";
import type { Controls } from "../controls.ts";
import { CLEAN } from "../labels.ts";
import type { Tx } from "../log/committer.ts";
import { Caller, unauthenticated } from "./caller.ts";
import {
  type Credential,
  findCredential,
  hashToken,
  issueCredential,
  loadChain,
  type Principal,
} from "./credentials.ts";

/** A bearer token from outside, or a credential's id from code in the node that has established who is calling. */
export type Presented = { readonly token: string } | { readonly credential: string };

/** The public, who is offered only the actions whose `offeredTo` says so. */
export const AS_ANONYMOUS: Presented = { credential: ANONYMOUS };

const MAX_CACHED = 10_000;

/** Authenticates, from a cache that changes of authority keep true. */
export class Identity {
  readonly #db: Db;
  readonly #keys: Keys;
  readonly #controls: Controls;
  readonly #config: () => Config;
  readonly #now: () => number;
  readonly #callers = new Map<string, Caller>();
  readonly #credentialByToken = new Map<string, string>();
  readonly #dids = new Map<string, string>();
  /** Counts invalidations, so that a load which one has overtaken is not cached. */
  #generation = 0;

  constructor(db: Db, keys: Keys, controls: Controls, config: () => Config, now: () => number) {
    [this.#db, this.#keys, this.#controls, this.#config, this.#now] = [db, keys, controls, config, now];
  }

  /** Creates the two credentials that every node has. */
  async bootstrap(tx: Tx): Promise<void> {
    const token = this.#keys.operatorToken();
    await issueCredential(tx, { id: OPERATOR, runKey: OPERATOR, token, principal: { kind: "person", name: OPERATOR } });
    await issueCredential(tx, {
      id: ANONYMOUS,
      runKey: ANONYMOUS,
      principal: { kind: "anonymous", name: ANONYMOUS, roles: [] },
    });
    if (!(await findCredential(tx.db, "token_hash", hashToken(token)))) {
      throw new AmbitError(
        "bad_key",
        "This database belongs to another master.key. Use the AMBIT_HOME that it was made with.",
      );
    }
  }

  /** Throws `unauthenticated` unless the credential stands now. */
  authenticate(presented: Presented): Caller | Promise<Caller> {
    const id = "token" in presented ? this.#credentialByToken.get(presented.token) : presented.credential;
    const caller = id === undefined ? undefined : this.#callers.get(id);
    return caller && this.#now() < caller.freshUntil ? caller : this.#load(presented);
  }

  /** What a configured agent would be with a fresh token, under the configuration in force or another. It cannot call. */
  preview(agent: string, config: Config = this.#config()): Caller {
    if (!Object.hasOwn(config.agents, agent)) {
      throw new AmbitError("not_found", unknownName("agent", agent, Object.keys(config.agents)));
    }
    return this.compile([{ id: "", principal: { kind: "agent", name: agent }, taint: CLEAN, createdAt: 0 }], config);
  }

  compile(chain: readonly Credential[], config: Config, at: number = this.#now()): Caller {
    return new Caller(chain, config, this.#controls, (principal) => this.didOf(principal), at);
  }

  /** The key behind the DID of a principal that lives on this node. */
  keyOf({ kind, name }: Principal): KeyObject {
    return this.#keys.signingKey(`${kind}:${name}`);
  }

  didOf(principal: Principal): string {
    const key = `${principal.kind}:${principal.name}`;
    const did = this.#dids.get(key) ?? didKeyOf(this.keyOf(principal));
    this.#dids.set(key, did);
    return did;
  }

  /** Drops the callers that descend from a credential, or with no id all of them. */
  invalidate(credential: string): void {
    this.#generation++;
    for (const caller of this.#callers.values()) {
      if (credential === "" || caller.chain.some(({ id }) => id === credential)) this.#drop(caller);
    }
    // Its token may have been replaced.
    for (const [token, id] of this.#credentialByToken) {
      if (credential === "" || id === credential) this.#credentialByToken.delete(token);
    }
  }

  relabelled(run: string): void {
    this.#generation++;
    const caller = this.#callers.get(run);
    if (run === "") this.invalidate("");
    else if (caller) {
      caller.state = "relabelled";
      this.#callers.delete(run);
    }
  }

  #drop(caller: Caller): void {
    caller.state = "stale";
    this.#callers.delete(caller.run);
  }

  async #load(presented: Presented): Promise<Caller> {
    const generation = this.#generation;
    const id =
      "token" in presented
        ? await findCredential(this.#db, "token_hash", hashToken(presented.token))
        : presented.credential;
    const chain = await loadChain(this.#db, id);
    if (generation !== this.#generation) return this.#load(presented);
    const cached = this.#callers.get(id ?? "");
    if (cached && this.#now() >= cached.freshUntil) this.#drop(cached);
    const caller = this.#callers.get(id ?? "") ?? this.compile(chain, this.#config());
    if (this.#now() >= caller.expiresAt) throw unauthenticated("The credential has expired.");
    if (this.#callers.size >= MAX_CACHED) this.#drop(this.#callers.values().next().value as Caller);
    if (this.#credentialByToken.size >= MAX_CACHED) this.#credentialByToken.clear();
    if (caller.state === "stale") return this.#load(presented);
    this.#callers.set(caller.run, caller);
    if ("token" in presented) this.#credentialByToken.set(presented.token, caller.run);
    return caller;
  }
}
