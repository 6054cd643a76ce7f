/** A context is the log entry that opened it, so it costs no table, holds across replicas and outlives a restart. */

import { hash } from "node:crypto";
import { z } from "zod";
import { type Action, type Call, defineAction, defineAlias, type Redirect } from "../../kernel/action.ts";
import { PROTOCOL_READ } from "../../kernel/actions/common.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { idOf, urnOf } from "../../protocols/acg.ts";
import { digestOf } from "../../protocols/jcs.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import { isAffordance, versionOf } from "./affordances.ts";
import { fields, reference } from "./behaviours/common.ts";
import { storable } from "./records.ts";
import { settingsOf } from "./settings.ts";

/** The affordances of one caller at one time. */
export interface Offer {
  readonly digest: string;
  readonly actions: readonly Action[];
  readonly names: ReadonlySet<string>;
}

interface Opened {
  readonly agent: string;
  readonly kind: string;
  readonly timestamp: string;
  readonly expiresAt: number;
  readonly digest: string;
  readonly names: ReadonlySet<string>;
}

/** What a traversal adds to the log entry of its call. */
export type TraversalDetail = {
  context: string;
  contextAt: string;
  offered: number;
  actionType?: string;
  version?: string;
};

export const nonceOf = (contextId: string): string => hash("sha256", contextId).slice(0, 32);

const MAX_REMEMBERED = 10_000;

export class Contexts {
  readonly #kernel: Kernel;
  #offers = new WeakMap<Caller, Offer>();
  /** Two generations: when the newer is full the older goes, and its contexts are read from the log again. */
  #opened = [new Map<string, Opened>(), new Map<string, Opened>()] as const;
  readonly #stored = new Set<string>();

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
    kernel.catalog.onChange(() => {
      this.#offers = new WeakMap();
    });
  }

  offerTo(caller: Caller): Offer {
    let offer = this.#offers.get(caller);
    if (!offer) {
      const actions = this.#kernel.gate.offeredTo(caller).filter(isAffordance);
      const names = actions.map(({ name }) => name);
      offer = { actions, names: new Set(names), digest: digestOf(names).slice(0, 32) };
      this.#offers.set(caller, offer);
    }
    return offer;
  }

  async open(call: Call) {
    const { id, caller } = call;
    const { digest, names } = this.offerTo(caller);
    if (!this.#stored.has(digest)) {
      const row = { digest, actions: JSON.stringify([...names]) };
      await call.commit(({ db }) =>
        db
          .insertInto("context_offers")
          .values(row)
          .onConflict((conflict) => conflict.doNothing())
          .execute(),
      );
      this.#stored.add(digest);
    }
    const now = this.#kernel.now();
    const expiresAt = Math.min(
      Math.round(now + settingsOf(caller.config).broker.contextSeconds * 1000),
      caller.expiresAt,
    );
    const timestamp = new Date(now).toISOString();
    call.annotate({ expiresAt, offer: digest, timestamp });
    this.#remember(id, { agent: caller.name, kind: caller.kind, timestamp, expiresAt, digest, names });
    return { id: urnOf(id), timestamp, expiresAt: new Date(expiresAt).toISOString(), nonce: nonceOf(id) };
  }

  /** A context that this process has opened or traversed lately. */
  remembered(contextId: string): Opened | undefined {
    const id = idOf(contextId);
    return this.#opened[0].get(id) ?? this.#opened[1].get(id);
  }

  /** The context only narrows: the call that this leads to is decided afresh. */
  async traverse(caller: Caller, contextId: string, affordanceId: string, input: unknown): Promise<Redirect> {
    const context = this.remembered(contextId) ?? (await this.#fromLog(storable(idOf(contextId))));
    if (context?.agent !== caller.name || context.kind !== caller.kind)
      throw new AmbitError("context_not_found", "Context not found. Open one with POST /context.", { status: 404 });
    if (context.expiresAt <= this.#kernel.now())
      throw new AmbitError("context_expired", "Context has expired. Open another with POST /context.");
    if (!context.names.has(affordanceId))
      throw new AmbitError("affordance_not_found", `Affordance not found in context: ${clip(affordanceId, 200)}.`, {
        status: 404,
      });
    const action = this.#kernel.catalog.get(affordanceId);
    const detail: TraversalDetail = {
      actionType: action?.actionType,
      context: idOf(contextId),
      contextAt: context.timestamp,
      offered: context.names.size,
      version: action && versionOf(action),
    };
    return { action: affordanceId, input, detail };
  }

  #remember(id: string, context: Opened): void {
    if (this.#opened[0].size >= MAX_REMEMBERED) this.#opened = [new Map(), this.#opened[0]];
    this.#opened[0].set(id, context);
  }

  async #fromLog(id: string): Promise<Opened | undefined> {
    const { log, store } = this.#kernel;
    const entry = (await log.ofCall(id)).find(
      (each) => each.id === id && each.action === "open_context" && each.outcome === "succeeded",
    );
    if (!entry) return undefined;
    const {
      expiresAt,
      offer: digest,
      timestamp,
    } = entry.detail as { expiresAt: number; offer: string; timestamp: string };
    const { actions } = await store.db
      .selectFrom("context_offers")
      .select("actions")
      .where("digest", "=", digest)
      .executeTakeFirstOrThrow();
    const context = {
      agent: entry.agent,
      kind: entry.kind,
      timestamp,
      expiresAt,
      digest,
      names: new Set(JSON.parse(actions) as string[]),
    };
    this.#remember(id, context);
    return context;
  }
}

/** They are presented by a call of their own. */
const credentials = z.array(z.unknown()).optional();

export const contextRequest = z.strictObject({
  agentDID: reference.optional(),
  proof: z.never("Prove a DID at POST /login, and send the token that it gives").optional(),
  credentials,
  scope: z.object({ domain: reference.optional(), resources: z.array(z.url()).max(100).optional() }).optional(),
});

export const contextActions = (contexts: Contexts) => [
  defineAction({
    ...PROTOCOL_READ,
    name: "open_context",
    description: "Open a context over what you are offered now. POST /context gives it as a graph.",
    input: contextRequest,
    cost: () => ({}),
    keepInput: ({ scope }) => scope,
    keepResult: (_: { id: string; timestamp: string; expiresAt: string; nonce: string }) => undefined,
    run({ agentDID }, call) {
      if (agentDID !== undefined && agentDID !== call.caller.did)
        throw new AmbitError("forbidden", `This token is of ${call.caller.did}, not of that agentDID.`);
      return contexts.open(call);
    },
  }),
  defineAlias({
    ...PROTOCOL_READ,
    name: "traverse",
    description: "Call an affordance of one of your contexts.",
    input: z.object({ contextId: reference, affordanceId: reference, parameters: fields.default({}), credentials }),
    redirect: ({ contextId, affordanceId, parameters }, caller) =>
      contexts.traverse(caller, contextId, affordanceId, parameters),
  }),
];
