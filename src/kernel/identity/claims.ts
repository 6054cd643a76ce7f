import type { Config } from "../config/load.ts";
import { typeOfCapability } from "./agent-types.ts";

/** How `issuers:` and claims name the node itself. */
export const SELF = "self";

/** A verifiable credential that a run has presented, and that was verified then. */
export interface Claim {
  readonly id: string;
  readonly types: readonly string[];
  /** A DID, or `SELF`. */
  readonly issuer: string;
  readonly since: number;
  /** Revocation brings this forward. */
  readonly until: number;
}

/** The roles that a configuration gives for one type of credential. The node's own may simply name a role. */
export function rolesForCredential({ issuers, roles }: Config, issuer: string, type: string): readonly string[] {
  const trusted = Object.hasOwn(issuers, issuer) ? issuers[issuer] : undefined;
  if (trusted && Object.hasOwn(trusted, type)) return trusted[type] ?? [];
  return issuer === SELF && Object.hasOwn(roles, type) ? [type] : [];
}

/** A credential for one agent type gives nothing to an agent of another, which that type's bound would not hold. */
export function rolesOfClaim(config: Config, { issuer, types }: Claim, agentType: string): string[] {
  return types
    .filter((type) => (typeOfCapability(type, config.agentTypes) ?? agentType) === agentType)
    .flatMap((type) => rolesForCredential(config, issuer, type));
}

export const isLive = ({ since, until }: Claim, now: number): boolean => since <= now && now < until;
