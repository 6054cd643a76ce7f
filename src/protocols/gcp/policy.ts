import { z } from "zod";
import type { JsonObject } from "../json.ts";
import { type Capability, type GraphNode, type Role, resolveRole } from "./graph.ts";
import { DENIAL_MODES } from "./terms.ts";

export const ACCESS_POLICY_KEY = "gcp.accessPolicy";

export const accessPolicySchema = z.object({
  readableByRoles: z.array(z.string()),
  requiredCapabilities: z.array(z.string()),
  fallbackAllowed: z.boolean(),
  denialMode: z.enum(DENIAL_MODES),
  metadata: z.record(z.string(), z.unknown()),
});
export type AccessPolicy = z.output<typeof accessPolicySchema>;

export interface Principal {
  readonly id: string;
  readonly agentId?: string;
  readonly role?: Role;
  readonly capabilities: readonly (Capability | string)[];
  readonly metadata?: JsonObject;
}

/** What an authenticated caller holds. */
export interface Standing {
  hasRole(id: string): boolean;
  hasCapability(id: string): boolean;
}

export type PolicyDecision =
  | { readonly allowed: true; readonly matchedRoles: string[]; readonly matchedCapabilities: string[] }
  | { readonly allowed: false; readonly reason: "no-policy" | "role" | "capability" };

/** An empty list imposes no restriction. A missing policy denies. */
export function evaluatePolicy(
  policy: Pick<AccessPolicy, "readableByRoles" | "requiredCapabilities"> | undefined,
  standing: Standing,
): PolicyDecision {
  if (!policy) return { allowed: false, reason: "no-policy" };
  const { readableByRoles, requiredCapabilities } = policy;
  const matchedRoles = readableByRoles.filter((id) => standing.hasRole(id));
  if (readableByRoles.length > 0 && matchedRoles.length === 0) return { allowed: false, reason: "role" };
  if (!requiredCapabilities.every((id) => standing.hasCapability(id))) return { allowed: false, reason: "capability" };
  return { allowed: true, matchedRoles, matchedCapabilities: [...requiredCapabilities] };
}

/** Its own role counts, and not that role's ancestors. Capabilities are inherited. */
export function standingOf({ role, capabilities }: Pick<Principal, "role" | "capabilities">): Standing {
  const held = [...capabilities, ...(role ? resolveRole(role).capabilities : [])];
  const ids = new Set(held.map((each) => (typeof each === "string" ? each : each.id)));
  return { hasRole: (id) => id === role?.id, hasCapability: (id) => ids.has(id) };
}

/** Undefined if the node has none, or one that is not valid. */
export function accessPolicyOf(node: GraphNode): AccessPolicy | undefined {
  return accessPolicySchema.safeParse(node.metadata[ACCESS_POLICY_KEY]).data;
}

export function authorizeRead(node: GraphNode, principal: Principal): PolicyDecision {
  return evaluatePolicy(node.kind === "knowledge" ? accessPolicyOf(node) : undefined, standingOf(principal));
}
