import { AmbitError } from "../../protocols/problem.ts";
import type { Action } from "../action.ts";
import type { Account } from "../budget.ts";
import { withAncestors } from "../config/core.ts";
import type { Config } from "../config/load.ts";
import type { ControlState, Controls } from "../controls.ts";
import type { Taint } from "../labels.ts";
import { type AgentType, ASSISTANT } from "./agent-types.ts";
import { type Claim, isLive, rolesOfClaim } from "./claims.ts";
import type { Credential, Principal } from "./credentials.ts";
import { type Authority, matchesAction, type Rule, ruleFor } from "./rules.ts";

export type PrincipalKind = "person" | "agent" | "peer" | "anonymous";

export function unauthenticated(reason: string): AmbitError {
  return new AmbitError(
    "unauthenticated",
    `${reason} Send "Authorization: Bearer TOKEN"; the operator gets one with: ambit token AGENT`,
  );
}

/** The strictest rule for an action, and every ask rule on the way up the credential tree. */
export interface Grant extends Rule {
  readonly asks: readonly string[];
}

function authorityOf(principal: Principal, config: Config, claims: readonly Claim[]): Authority {
  const listed = principal.kind === "agent" && Object.hasOwn(config.agents, principal.name);
  const agent = listed ? config.agents[principal.name] : undefined;
  const type = config.agentTypes.get(agent?.type ?? principal.type ?? ASSISTANT.name);
  if (!type || !(agent || principal.roles)) throw unauthenticated("This credential's agent is no longer configured.");
  const claimed = claims.flatMap((claim) => rolesOfClaim(config, claim, type.name));
  return {
    type,
    roles: withAncestors([...(agent?.roles ?? []), ...(principal.roles ?? []), ...claimed], config.roles),
  };
}

/** A credential chain compiled against one configuration. Rules are worked out once per action. */
export class Caller {
  readonly kind: PrincipalKind;
  readonly name: string;
  readonly type: AgentType;
  /** This principal's roles, with their ancestors. To decide access use `mayRead`, which also asks the parents. */
  readonly roles: ReadonlySet<string>;
  /** The id of the credential that makes the call. Labels, receipts and approvals belong to it. */
  readonly run: string;
  /** That credential and its ancestors, nearest first. */
  readonly chain: readonly Credential[];
  readonly taint: Taint;
  readonly accounts: readonly Account[];
  readonly expiresAt: number;
  /** The verifiable credentials that count for this principal. */
  readonly claims: readonly Claim[];
  /** When it expires, or a claim does and it must be compiled again. */
  readonly freshUntil: number;
  readonly audience: string | undefined;
  readonly control: ControlState | undefined;
  readonly config: Config;
  /** Whether a change has overtaken this object. Authenticating again gives a current one. */
  state: "current" | "relabelled" | "stale" = "current";
  /** The standing of each principal of the chain that is not a person, nearest first. */
  readonly authorities: readonly (Authority & { readonly principal: Principal })[];
  readonly #grants = new WeakMap<Action, Grant>();
  readonly #did: () => string;

  /** Throws `unauthenticated` if any credential of the chain no longer stands. */
  constructor(
    chain: readonly Credential[],
    config: Config,
    controls: Controls,
    didOf: (principal: Principal) => string,
    now: number,
  ) {
    const principals = chain.flatMap((link) => link.principal ?? []);
    const [own, principal] = [chain[0], principals[0]];
    if (!own || !principal) throw unauthenticated("The token is not known.");
    if (chain.some((link) => link.revokedAt !== undefined)) throw unauthenticated("The credential was revoked.");
    const bound = principals.filter(({ kind }) => kind !== "person");
    const names = [...new Set(bound.map(({ name }) => name))];
    const control = principal.kind === "person" ? undefined : controls.stateOf(names);
    const claimsOf = (holder: Principal): Claim[] =>
      chain.find((link) => link.principal === holder)?.claims?.filter((claim) => isLive(claim, now)) ?? [];
    this.authorities = bound.map((each) => ({ ...authorityOf(each, config, claimsOf(each)), principal: each }));
    this.claims = claimsOf(principal);
    this.#did = () => principal.did ?? didOf(principal);
    this.kind = principal.kind;
    this.name = principal.name;
    this.type = this.authorities[0]?.type ?? ASSISTANT;
    this.roles = this.authorities[0]?.roles ?? new Set();
    this.run = own.id;
    this.chain = chain;
    this.taint = own.taint;
    this.accounts = [
      ...names.map((name) => ({ id: `agent:${name}`, budget: config.agents[name]?.budget ?? {} })),
      ...chain.map(({ id, budget = {} }) => ({ id: `credential:${id}`, budget })),
    ].filter(({ budget }) => Object.keys(budget).length > 0);
    this.expiresAt = Math.min(...chain.map((link) => link.expiresAt ?? Number.POSITIVE_INFINITY));
    this.freshUntil = Math.min(this.expiresAt, ...bound.flatMap(claimsOf).map(({ until }) => until));
    this.audience = chain.find((link) => link.audience)?.audience;
    this.control = control === "paused" && chain.some((link) => link.outlastsPause) ? undefined : control;
    this.config = config;
  }

  get did(): string {
    return this.#did();
  }

  /** The folder that this run works in, if it has its own. */
  get folder(): string | undefined {
    return this.chain.find((link) => link.folder)?.folder;
  }

  /** What types, roles and credential terms say. Checks on the arguments come later, at the gate. */
  grant(action: Action): Grant {
    let grant = this.#grants.get(action);
    if (!grant) {
      grant = this.#decide(action);
      this.#grants.set(action, grant);
    }
    return grant;
  }

  isOffered(action: Action): boolean {
    return this.control !== "halted" && this.grant(action).decision !== "deny";
  }

  /** Whether this principal, and each above it, holds one of these roles. A person reads everything. */
  mayRead(readers: readonly string[], source?: string): boolean {
    if (source !== undefined && this.chain.some(({ sources }) => sources && !sources.includes(source))) return false;
    return this.authorities.every(({ roles }) => readers.some((role) => roles.has(role)));
  }

  /** Whether it may see something that was stored with this taint. Pass the taint on with `call.holds`. */
  maySee(taint: Taint): boolean {
    return taint.readers.every((readers) => this.mayRead(readers));
  }

  #decide(action: Action): Grant {
    const helper = action.offeredTo?.(this) ?? false;
    const rules = this.authorities.map((authority) => ruleFor(action, authority, this.config.roles, helper));
    const narrow = this.chain.find(
      ({ actions }) => actions && !actions.some((pattern) => matchesAction(pattern, action)),
    );
    if (narrow && !helper) rules.push({ decision: "deny", rule: `credential:${narrow.id}` });
    const asks = rules.filter(({ decision }) => decision === "ask");
    const strictest = rules.find(({ decision }) => decision === "deny") ?? asks[0] ?? rules[0];
    return {
      ...(strictest ?? { decision: "allow", rule: "person" }),
      asks: [...new Set(asks.map(({ rule }) => rule))],
    };
  }
}
