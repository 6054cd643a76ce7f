import { AmbitError, type Details } from "../../protocols/problem.ts";
import type { Action } from "../action.ts";
import type { Config } from "../config/load.ts";
import type { Caller } from "../identity/caller.ts";
import type { Reason } from "../inbox/inbox.ts";
import type { Tx } from "../log/committer.ts";
import type { EntryOutcome } from "../log/entry.ts";

/** For a verdict that rests on state which the call itself changes, so that two calls cannot both rely on it. */
export interface Stake {
  /** Shares the transaction of the `started` entry. Throws a refusal, or `Overtaken` to have the call decided again. */
  begin(tx: Tx, call: string): Promise<void>;
  /** Shares the transaction of the outcome. If the process dies first, this never runs. */
  end(tx: Tx, call: string, outcome: EntryOutcome): Promise<void>;
}

export interface Verdict extends Reason {
  /** A `note` changes nothing, and is written into the log entry with its `details`. */
  readonly decision: "deny" | "ask" | "note";
  /** For a denial; `denied` by default. The message should give the agent its way forward. */
  readonly code?: string;
  readonly details?: Details;
  readonly stake?: Stake;
}

export interface Proposal {
  readonly caller: Caller;
  readonly action: Action;
  /** Already validated. */
  readonly input: unknown;
  readonly now: number;
}

type Verdicts = readonly Verdict[] | undefined;

/** A feature's say in step 4 of the gate. A check can only restrict, has no side effects, and is not run for people. */
export interface Check {
  readonly name: string;
  /** Asked once for each action and configuration, so a call pays only for the checks that can matter to it. */
  appliesTo(action: Action, config: Config): boolean;
  /** Read the configuration from `caller.config`. If this throws, the call is denied. */
  decide(proposal: Proposal): Verdicts | Promise<Verdicts>;
  /** The rules that it holds this action to, for an agent to read before it calls. */
  describe?(action: Action, config: Config): readonly (Reason & { readonly advisory?: boolean })[];
}

export function denial({ code = "denied", message, rule, details }: Omit<Verdict, "decision">): AmbitError {
  return new AmbitError(code, message, { status: 403, details: { ...details, rule } });
}

export class Checks {
  readonly #all: Check[] = [];
  readonly #applicable = new WeakMap<Config, WeakMap<Action, readonly Check[]>>();
  readonly #failed: (check: Check, error: unknown) => void;

  constructor(failed: (check: Check, error: unknown) => void) {
    this.#failed = failed;
  }

  add(checks: readonly Check[]): void {
    this.#all.push(...checks);
  }

  /** The checks that run on this action's arguments. */
  on(action: Action, config: Config): readonly Check[] {
    const byAction = this.#applicable.get(config) ?? new WeakMap<Action, readonly Check[]>();
    let checks = byAction.get(action);
    if (!checks) {
      checks = this.#all.filter((check) => check.appliesTo(action, config));
      this.#applicable.set(config, byAction.set(action, checks));
    }
    return checks;
  }

  /** The role rules' asks, then every check's verdicts. */
  async verdicts(proposal: Proposal): Promise<Verdict[]> {
    const { caller, action } = proposal;
    if (caller.kind === "person") return [];
    const message = "The agent's role asks a person for this action.";
    const verdicts = caller.grant(action).asks.map((rule): Verdict => ({ decision: "ask", rule, message }));
    for (const check of this.on(action, caller.config)) {
      try {
        const given = check.decide(proposal);
        verdicts.push(...((given instanceof Promise ? await given : given) ?? []));
      } catch (error) {
        this.#failed(check, error);
        const failure = `The check "${check.name}" could not be evaluated, so the call is refused. Tell the operator.`;
        verdicts.push({ decision: "deny", rule: check.name, code: "check_failed", message: failure });
      }
    }
    return verdicts;
  }
}
