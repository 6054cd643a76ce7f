/** The log, as each caller may see it: an agent its own calls, an auditor every agent's, a person all. */

import { z } from "zod";
import { type Call, defineAction } from "../../kernel/action.ts";
import { PROTOCOL_READ, plainText } from "../../kernel/actions/common.ts";
import { OPERATOR } from "../../kernel/config/core.ts";
import { UserDocument } from "../../kernel/config/document.ts";
import type { Snapshot } from "../../kernel/config/settings.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { isLive } from "../../kernel/identity/claims.ts";
import { type Credential, loadChain } from "../../kernel/identity/credentials.ts";
import { CLEAN } from "../../kernel/labels.ts";
import { callOf, type Entry } from "../../kernel/log/entry.ts";
import { agentTypeId, idOf, localName } from "../../protocols/acg.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { instant, reference } from "./behaviours/common.ts";
import { type Actor, provOf, type Trace } from "./prov.ts";
import { storable } from "./records.ts";
import { settingsOf } from "./settings.ts";
import { issuerDid } from "./view.ts";

export const traceFilter = {
  agentDID: plainText(300).optional().describe("A DID, or an agent's name."),
  actionType: reference.optional(),
  fromTime: instant.optional(),
  toTime: instant.optional(),
};
export const paging = { limit: z.int().min(1).max(1000).default(100), offset: z.int().min(0).default(0) };

export type TraceFilter = z.output<z.ZodObject<typeof traceFilter>>;
type AgentTypes = Readonly<Record<string, { readonly type?: string } | undefined>>;

export const entryOf = ({ body }: { body: string }): Entry => JSON.parse(body) as Entry;

export class Traces {
  readonly #kernel: Kernel;
  readonly #ownDid: () => string;
  readonly #agentsByVersion = new Map<number, AgentTypes>();

  constructor(kernel: Kernel, ownDid: () => string) {
    [this.#kernel, this.#ownDid] = [kernel, ownDid];
  }

  /**
   * A query for the rows that match and that the caller may see. Reading the protocol's own documents is in the log,
   * but is no trace; a refused traversal is one.
   */
  async rows(caller: Caller, { agentDID, actionType, fromTime, toTime }: TraceFilter) {
    const { store, catalog, log } = this.#kernel;
    const actions = catalog.all();
    const own = actions.filter(
      ({ group, effect, name }) => group === "context" && effect === "read" && name !== "traverse",
    );
    let query = store.db
      .selectFrom("log")
      .where("outcome", "!=", "started")
      .where(
        "action",
        "not in",
        own.map(({ name }) => name),
      );
    if (!this.#seesAll(caller)) query = query.where("agent", "=", caller.name);
    else if (caller.kind !== "person") query = query.where("agent", "!=", OPERATOR);
    if (agentDID) query = query.where("agent", "=", await this.#nameOf(caller, agentDID));
    if (actionType) {
      const names = actions.filter(
        (action) => action.actionType === localName(actionType) && this.#knows(caller, action.name),
      );
      query = query.where("action", "in", names.length > 0 ? names.map(({ name }) => name) : [""]);
    }
    if (fromTime) query = query.where("idx", ">=", await log.indexAt(Date.parse(fromTime)));
    if (toTime) query = query.where("idx", "<", await log.indexAt(Date.parse(toTime) + 1));
    // In an object, since a query builder refuses to be awaited.
    return { query };
  }

  /** A name alone does not settle it: a peer or a person can share one with an agent. */
  sees(caller: Caller, { agent, kind }: Entry): boolean {
    if (caller.kind === "person") return true;
    return this.#seesAll(caller) ? kind !== "person" : agent === caller.name && kind === caller.kind;
  }

  /** A call's latest entry. */
  async entry(caller: Caller, ref: string): Promise<Entry> {
    const entry = (await this.#kernel.log.ofCall(storable(idOf(ref)))).at(-1);
    if (!entry || !this.sees(caller, entry)) throw new AmbitError("not_found", "There is no such trace.");
    return entry;
  }

  /** Each entry's input, while it is kept and if the caller may see it. The caller's run takes its labels. */
  async parameters(call: Call, entries: readonly Entry[]): Promise<unknown[]> {
    const { log, store } = this.#kernel;
    const calls = entries.filter(({ input }) => !input).map(({ id }) => callOf(id));
    const started =
      calls.length > 0
        ? await store.db.selectFrom("log").select(["call", "idx", "outcome"]).where("call", "in", calls).execute()
        : [];
    const starts = new Map(started.filter(({ outcome }) => outcome === "started").map((row) => [row.call, row.idx]));
    const indexes = entries.map(({ id, index }) => starts.get(callOf(id)) ?? index);
    const payloads = await log.payloads(indexes);
    return indexes.map((index) => {
      const { input, taint = CLEAN } = payloads.get(index) ?? {};
      if (!input || !call.caller.maySee(taint)) return undefined;
      call.holds(taint);
      return JSON.parse(input) as unknown;
    });
  }

  /** The entries that the caller may see, as PROV. */
  async documents(caller: Caller, entries: readonly Entry[], parameters: readonly unknown[] = []): Promise<Trace[]> {
    const chains = new Map<string | undefined, Credential[]>();
    const traces: Trace[] = [];
    for (const [at, entry] of entries.entries()) {
      if (!this.sees(caller, entry)) continue;
      const chain = chains.get(entry.credential) ?? (await loadChain(this.#kernel.store.db, entry.credential));
      chains.set(entry.credential, chain);
      const agents = this.#agentsByVersion.get(entry.config) ?? (await this.#agentsIn(entry.config));
      traces.push(this.document(caller, entry, parameters[at], chain, agents));
    }
    return traces;
  }

  /** By default, of a call that `caller` has just made. */
  document(
    caller: Caller,
    entry: Entry,
    parameters: unknown,
    chain = caller.chain,
    agents: AgentTypes = caller.config.agents,
  ): Trace {
    const link = chain.find(({ principal }) => principal);
    const principal = link?.principal ?? { kind: entry.kind, name: entry.agent };
    const listed = principal.kind === "agent" && Object.hasOwn(agents, principal.name);
    const actor: Actor = {
      did: principal.did ?? this.#kernel.identity.didOf(principal),
      type: agentTypeId((listed ? agents[principal.name]?.type : principal.type) ?? "assistant"),
      claims: (link?.claims ?? [])
        .filter((claim) => isLive(claim, Date.parse(entry.at)))
        .map((claim) => ({ ...claim, issuer: issuerDid(claim, this.#ownDid) })),
    };
    return provOf(entry, actor, {
      actionType: this.actionTypeOf(caller, entry.action),
      parameters,
      forOperator: caller.kind === "person",
    });
  }

  /** Nothing for an action that the caller is not to know of. */
  actionTypeOf(caller: Caller, name: string): string | undefined {
    return this.#knows(caller, name) ? this.#kernel.catalog.get(name)?.actionType : undefined;
  }

  #knows(caller: Caller, name: string): boolean {
    const action = this.#kernel.catalog.get(name);
    return action !== undefined && (caller.isOffered(action) || this.#seesAll(caller));
  }

  #seesAll(caller: Caller): boolean {
    return caller.mayRead(settingsOf(caller.config).broker.auditors);
  }

  async #nameOf(caller: Caller, did: string): Promise<string> {
    const { identity, store } = this.#kernel;
    if (did === caller.did) return caller.name;
    const isIt = (name: string): boolean => identity.didOf({ kind: "agent", name }) === did;
    const listed = did.startsWith("did:key:") ? Object.keys(caller.config.agents).find(isIt) : did;
    if (listed) return listed;
    const others = await store.db
      .selectFrom("credentials")
      .select("agent")
      .distinct()
      .where("agent", "not like", "did:%")
      .execute();
    return others.map(({ agent }) => agent).find(isIt) ?? did;
  }

  async #agentsIn(version: number): Promise<AgentTypes> {
    const row = await this.#kernel.store.db
      .selectFrom("config_versions")
      .select("snapshot")
      .where("version", "=", version)
      .executeTakeFirst();
    const { name, text } = row ? (JSON.parse(row.snapshot) as Snapshot) : { name: "", text: "" };
    const { agents = {} } = new UserDocument(name, text).value as { agents?: AgentTypes };
    this.#agentsByVersion.set(version, agents);
    return agents;
  }
}

export const traceActions = (traces: Traces) => {
  const withParameters = async (call: Call, entries: readonly Entry[]): Promise<Trace[]> =>
    traces.documents(call.caller, entries, await traces.parameters(call, entries));
  return [
    defineAction({
      ...PROTOCOL_READ,
      name: "list_traces",
      description: "PROV traces of the calls that you may see, newest first.",
      input: z.object({ ...traceFilter, ...paging }),
      keepResult: ({ count }: { count: number; traces: Trace[] }) => ({ count }),
      async run({ limit, offset, ...filter }, call) {
        const { query } = await traces.rows(call.caller, filter);
        const entries = (await query.select("body").orderBy("idx", "desc").limit(limit).offset(offset).execute()).map(
          entryOf,
        );
        const page = await withParameters(
          call,
          entries.filter((entry) => traces.sees(call.caller, entry)),
        );
        return { traces: page, count: page.length };
      },
    }),
    defineAction({
      ...PROTOCOL_READ,
      name: "get_prov_trace",
      description: "The PROV trace of one call.",
      input: z.object({ id: reference }),
      run: async ({ id }, call) => (await withParameters(call, [await traces.entry(call.caller, id)]))[0],
    }),
  ];
};
