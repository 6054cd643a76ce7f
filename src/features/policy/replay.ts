import type { Action } from "../../kernel/action.ts";
import type { Config } from "../../kernel/config/load.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { type Credential, loadChain } from "../../kernel/identity/credentials.ts";
import type { Rule } from "../../kernel/identity/rules.ts";
import { callOf, type Entry, type Payload } from "../../kernel/log/entry.ts";
import { Slices } from "../../platform/slices.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { agentEntries, boundsOf, firstOfEachCall, type Span } from "./history.ts";
import { Ledger } from "./ledger.ts";
import { policiesOf } from "./settings.ts";

type Decision = Rule["decision"];

export interface ChangedCalls {
  readonly agent: string;
  /** The rule that decides under the proposed configuration. */
  readonly rule: string;
  readonly from: Decision;
  readonly to: Decision;
  count: number;
  /** The first of them. */
  readonly calls: { id: string; at: string; action: string; was: string | undefined }[];
}

export interface Replay {
  calls: number;
  changed: number;
  /** Calls that cannot be decided again: the action or the input has gone. */
  unchecked: number;
  groups: ChangedCalls[];
}

/** The rules that a replay evaluates. Required reading, budgets and the like depend on state that has moved on. */
const REPLAYED = /^(role:|type:|policy:|credential:|standing:|no-grant$|human-only$|helper$)/;

/** What types, roles and policies said at the time, and whether that is known. */
function recorded({ decision, rule = "", approval, code }: Entry): Decision | undefined {
  if (approval) return "ask";
  if (decision !== "deny") return decision;
  return REPLAYED.test(rule) && code !== "invalid_input" && code !== "cancelled" && !/:(allow|ask):|^helper$/.test(rule)
    ? "deny"
    : undefined;
}

/** Each recorded run as it would have been under another configuration. */
class Runs {
  readonly #chains = new Map<string, Credential[]>();
  readonly #callers = new Map<string, Caller | undefined>();
  readonly #kernel: Kernel;
  readonly #config: Config;

  constructor(kernel: Kernel, config: Config) {
    [this.#kernel, this.#config] = [kernel, config];
  }

  async load(entries: readonly Entry[]): Promise<void> {
    for (const { credential = "" } of entries) {
      if (this.#chains.has(credential)) continue;
      const chain = await loadChain(this.#kernel.store.db, credential);
      this.#chains.set(
        credential,
        chain.map((link) => ({ ...link, revokedAt: undefined })),
      );
    }
  }

  /** Nothing if the configuration no longer has its agent. */
  callerOf({ credential = "", labels = [], at }: Entry): Caller | undefined {
    const chain = this.#chains.get(credential) ?? [];
    const timeless = chain.every(({ claims }) => !claims);
    const key = labels.length > 0 ? `${credential} ${labels}` : credential;
    if (timeless && this.#callers.has(key)) return this.#callers.get(key);
    try {
      const then = chain.map((link) => ({ ...link, taint: { labels, readers: [] } }));
      this.#callers.set(key, this.#kernel.identity.compile(then, this.#config, Date.parse(at)));
    } catch (error) {
      if (!(error instanceof AmbitError)) throw error;
      this.#callers.set(key, undefined);
    }
    return this.#callers.get(key);
  }
}

function inputOf(action: Action, payload: Payload | undefined): unknown {
  if (!payload?.input || "keepInput" in action) return undefined;
  try {
    return action.input.parse(JSON.parse(payload.input));
  } catch {
    return undefined;
  }
}

function decideAgain(
  entry: Entry,
  caller: Caller,
  action: Action,
  payload: Payload | undefined,
  ledger: Ledger,
): Rule | undefined {
  const grant = caller.grant(action);
  if (grant.decision === "deny") return grant;
  const policies = policiesOf(caller.config);
  let verdicts: readonly { decision: string; rule: string }[] = [];
  if (policies?.on(action).length) {
    const input = inputOf(action, payload);
    const needsInput = ["input", "path", "command"].some((name) => policies.uses(action, name));
    if (input === undefined && needsInput) return undefined;
    const now = Date.parse(entry.at);
    const usage = policies.uses(action, "spend") ? ledger.usage(caller.accounts, now) : [];
    verdicts = policies.decide({ caller, action, input, now }, usage);
  }
  const strictest =
    verdicts.find((each) => each.decision === "deny") ?? verdicts.find((each) => each.decision === "ask");
  if (strictest) return strictest as Rule;
  const askedByOther = entry.decision === "ask" && !REPLAYED.test(entry.rule ?? "");
  return askedByOther ? { decision: "ask", rule: entry.rule ?? "" } : grant;
}

/** Decides recorded calls again under `config`. Nothing runs, and nothing is written. */
export async function replay(kernel: Kernel, config: Config, span: Span, examples: number): Promise<Replay> {
  const result: Replay = { calls: 0, changed: 0, unchecked: 0, groups: [] };
  const [runs, isFirst, groups] = [new Runs(kernel, config), firstOfEachCall(), new Map<string, ChangedCalls>()];
  const [ledger, slices] = [new Ledger(), new Slices()];
  const check = (entry: Entry, payload: Payload | undefined): void => {
    const from = recorded(entry);
    if (!from) return;
    result.calls++;
    const [caller, action] = [runs.callerOf(entry), kernel.catalog.get(entry.action)];
    const now = caller
      ? action && decideAgain(entry, caller, action, payload, ledger)
      : ({ decision: "deny", rule: "agent-removed" } as const);
    if (!now) result.unchecked++;
    if (!now || now.decision === from) return;
    const key = JSON.stringify([entry.agent, now.rule, from]);
    const group = groups.get(key) ?? {
      agent: entry.agent,
      rule: now.rule,
      from,
      to: now.decision,
      count: 0,
      calls: [],
    };
    groups.set(key, group);
    result.changed++;
    if (group.count++ < examples)
      group.calls.push({ id: callOf(entry.id), at: entry.at, action: entry.action, was: entry.rule });
  };
  const policies = policiesOf(config);
  const [start] = await boundsOf(kernel, span);
  const inSpan = ({ index, agent }: Entry): boolean => index >= start && (span.agent ?? agent) === agent;
  // What was spent before the span, or by another agent on the same account, counts too.
  for await (const page of agentEntries(kernel, policies?.readsSpend ? {} : span)) {
    const calls = new Set(page.filter(inSpan).filter(isFirst));
    await runs.load(page);
    const payloads = await kernel.log.payloads(policies ? [...calls].map(({ index }) => index) : []);
    for (const entry of page) {
      if (calls.has(entry)) check(entry, payloads.get(entry.index));
      if (slices.isOver) await slices.pause();
      if (policies?.readsSpend) ledger.add(entry, runs.callerOf(entry)?.accounts ?? []);
    }
  }
  result.groups = [...groups.values()].sort((a, b) => a.agent.localeCompare(b.agent) || b.count - a.count);
  return result;
}
