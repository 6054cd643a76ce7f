import { setFlagsFromString } from "node:v8";
import { type Context, preparsePolicySet, statefulIsAuthorized } from "@cedar-policy/cedar-wasm/nodejs";
import type { Action } from "../../kernel/action.ts";
import type { Usage } from "../../kernel/budget.ts";
import type { Proposal, Verdict } from "../../kernel/gate/checks.ts";
import { matchesAction } from "../../kernel/identity/rules.ts";
import { digestOf } from "../../protocols/jcs.ts";
import { clip } from "../../protocols/text.ts";
import type { Policy } from "./parse.ts";
import { ATTRIBUTES, actionOf, clockIn, contextsOf, principalsOf } from "./request.ts";
import { resolvePath, shellCommands, writtenPaths } from "./subjects.ts";

// V8 in Node 20 aborts the process if it discards optimised code while that code is inside an inlined WebAssembly call
// that returns an object, as Cedar's do. Under load that happens within some thousand decisions.
setFlagsFromString("--no-turbo-inline-js-wasm-calls");

/** The policies for one action that are evaluated together: once, or once for each path or command. */
interface Group {
  readonly key: string;
  readonly reads: readonly string[];
  /** The attributes of `context` that they read. */
  readonly used: ReadonlySet<string>;
  readonly patterns: readonly string[];
}

const MAX_SUBJECTS = 2000;
const NODE = { type: "Node", id: "" };

function usedBy(reads: readonly string[]): Set<string> {
  const named = reads.filter((read) => read.startsWith("context.")).map((read) => read.split(".")[1] ?? "");
  return new Set(reads.includes("context") ? ATTRIBUTES.context?.filter((name) => !/path|command/.test(name)) : named);
}

function groupOf(policies: readonly Policy[]): Group {
  const staticPolicies = Object.fromEntries(policies.map(({ id, json }) => [id, json]));
  const key = digestOf(staticPolicies);
  const answer = preparsePolicySet(key, { staticPolicies });
  if (answer.type === "failure") throw new Error(answer.errors[0]?.message);
  const reads = policies.flatMap((policy) => policy.reads);
  return { key, reads, used: usedBy(reads), patterns: [...new Set(policies.flatMap(({ patterns }) => patterns))] };
}

/** The values of `context.path` and `context.command` to try. Nothing if there are too many. */
function subjectsOf({ used }: Group, { caller, input }: Proposal): Context[] | undefined {
  const written = used.has("path") ? writtenPaths(input) : [];
  const commands = used.has("command") ? [...new Set(shellCommands(input))] : [];
  if (Math.max(written.length, 1) * Math.max(commands.length, 1) > MAX_SUBJECTS) return undefined;
  const paths = new Set(written.flatMap((path) => resolvePath(path, caller.folder ?? caller.config.folder)));
  const each = (name: string, values: string[]): Context[] =>
    used.has(name) ? values.map((value) => ({ [name]: value.toWellFormed() })) : [{}];
  return each("path", [...paths]).flatMap((path) => each("command", commands).map((one) => ({ ...path, ...one })));
}

function verdictOf({ id, asks, level, message }: Policy, failure: string | undefined): Verdict {
  const rule = `policy:${id}`;
  if (level !== "strict") return { decision: "note", rule: `${rule}:${level}`, message: message ?? "" };
  if (failure !== undefined) {
    const text = `Policy denied: ${id} could not be evaluated on this input (${clip(failure, 200)}). Give each field that it reads, with the right type.`;
    return { decision: "deny", rule, code: "check_failed", message: text };
  }
  if (asks) return { decision: "ask", rule, message: message ?? `The policy ${id} asks a person for this call.` };
  const advice = message ?? "Change the arguments, or ask the operator.";
  return { decision: "deny", rule, code: "policy_denied", message: `Policy denied: ${id}. ${advice}` };
}

/** One configuration's policies. */
export class PolicySet {
  readonly policies: readonly Policy[];
  readonly readsSpend: boolean;
  readonly #clock: ReturnType<typeof clockIn>;
  readonly #groups = new WeakMap<Action, readonly Group[]>();

  constructor(policies: readonly Policy[], timeZone: string) {
    [this.policies, this.#clock] = [policies, clockIn(timeZone)];
    this.readsSpend = usedBy(policies.flatMap(({ reads }) => reads)).has("spend");
  }

  /** The policies whose scope has this action. */
  on(action: Action): Policy[] {
    return this.policies.filter(({ scope }) => scope?.some((pattern) => matchesAction(pattern, action)) ?? true);
  }

  /** Whether a policy on this action reads an attribute of `context`. */
  uses(action: Action, attribute: string): boolean {
    return this.#groupsFor(action).some(({ used }) => used.has(attribute));
  }

  /** A strict policy that fails to evaluate denies: Cedar itself would skip it. */
  decide(proposal: Proposal, usage: readonly Usage[] = []): Verdict[] {
    const matched = new Map<string, string | undefined>();
    for (const group of this.#groupsFor(proposal.action)) {
      const subjects = subjectsOf(group, proposal);
      if (!subjects) {
        const message = `Policies check at most ${MAX_SUBJECTS} paths or commands in one call. Split it.`;
        return [{ decision: "deny", rule: "policy:limit", code: "too_large", message }];
      }
      this.#evaluate(group, proposal, subjects, usage, matched);
    }
    if (matched.size === 0) return [];
    return this.policies.filter(({ id }) => matched.has(id)).map((policy) => verdictOf(policy, matched.get(policy.id)));
  }

  #evaluate(
    group: Group,
    proposal: Proposal,
    subjects: readonly Context[],
    usage: readonly Usage[],
    matched: Map<string, string | undefined>,
  ): void {
    const contexts = contextsOf(proposal, group, this.#clock, usage).flatMap((shared) =>
      subjects.map((subject) => ({ ...shared, ...subject })),
    );
    const action = actionOf(proposal, group.patterns);
    for (const principal of principalsOf(proposal)) {
      for (const context of contexts) {
        const answer = statefulIsAuthorized({
          principal: principal.uid,
          action: action.uid,
          resource: NODE,
          context,
          entities: group.reads.includes("action") ? [principal, action] : [principal],
          preparsedPolicySetId: group.key,
        });
        if (answer.type === "failure") throw new Error(answer.errors[0]?.message);
        const { reason, errors } = answer.response.diagnostics;
        for (const id of reason) matched.set(id, matched.get(id));
        for (const { policyId, error } of errors) matched.set(policyId, error.message);
      }
    }
  }

  #groupsFor(action: Action): readonly Group[] {
    let groups = this.#groups.get(action);
    if (!groups) {
      const bySubject = new Map<string, Policy[]>();
      for (const policy of this.on(action)) {
        const used = usedBy(policy.reads);
        const key = `${used.has("path")} ${used.has("command")}`;
        bySubject.set(key, [...(bySubject.get(key) ?? []), policy]);
      }
      groups = [...bySubject.values()].map(groupOf);
      this.#groups.set(action, groups);
    }
    return groups;
  }
}
