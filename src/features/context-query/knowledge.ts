/** Knowledge nodes: each source that a caller may read, and the views that the owner has published. */
import type { Config } from "../../kernel/config/load.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { SystemCapabilities } from "../../protocols/gcp/graph.ts";
import { evaluatePolicy, type PolicyDecision, type Standing } from "../../protocols/gcp/policy.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { sourceSettings } from "../../services/sources/index.ts";
import { type KnowledgeEntry, querySettings, unpublished } from "./settings.ts";

export interface Knowledge extends KnowledgeEntry {
  /** `knowledge:<name>`. */
  readonly id: string;
  readonly access: PolicyDecision;
  /** The caller is a reader of the source itself, so no filter applies. */
  readonly whole: boolean;
}

export const nodeIdOf = (config: Config): string =>
  config.read(querySettings).contextQuery.nodeId ?? `node:${config.name}`;
export const knowledgeId = (name: string): string => (name.startsWith("knowledge:") ? name : `knowledge:${name}`);

function standingIn(caller: Caller, source: string): Standing {
  const { capabilities } = caller.config.read(querySettings).contextQuery;
  return {
    hasRole: (id) => caller.mayRead([id.slice("role:".length)], source),
    hasCapability: (id) => caller.mayRead((Object.hasOwn(capabilities, id) && capabilities[id]) || []),
  };
}

/** A source that the caller may not read is not here at all, unless the owner has published it. */
export function knowledgeFor(caller: Caller): Knowledge[] {
  const { sources } = caller.config.read(sourceSettings);
  const readersOf = (source: string): string[] => sources[source]?.readers ?? [];
  const own = Object.keys(sources).filter((name) => caller.mayRead(readersOf(name), name));
  const entries = [
    ...own.map((name) => [name, unpublished(name)] as const),
    ...Object.entries(caller.config.read(querySettings).contextQuery.knowledge),
  ];
  return [...new Map(entries.map(([name, entry]) => [knowledgeId(name), entry]))].map(([id, entry]) => {
    const whole = own.includes(entry.source);
    const roles = whole ? readersOf(entry.source) : entry.readableByRoles;
    const policy = {
      readableByRoles: roles.map((role) => `role:${role}`),
      requiredCapabilities: whole ? [] : entry.requiredCapabilities,
    };
    // In GCP no roles means everybody. Here it means nobody, as it does for a source.
    const access = evaluatePolicy(whole || roles.length > 0 ? policy : undefined, standingIn(caller, entry.source));
    return { ...entry, id, access, whole };
  });
}

export function requireKnowledge(caller: Caller, target: string): Knowledge {
  const found = knowledgeFor(caller).find(({ id }) => id === knowledgeId(target));
  if (found) return found;
  throw new AmbitError("not_found", "There is no such knowledge node. discover_context lists yours.");
}

const fallsBack = (node: Knowledge): boolean => node.denialMode === "fallback-if-allowed" && node.fallbackAllowed;

/** Delegation is stricter than reading, except where the owner offers it in place of a denied read. */
export function mayDelegate(caller: Caller, node: Knowledge): boolean {
  const capable = standingIn(caller, node.source).hasCapability(SystemCapabilities.DELEGATE_TASK);
  return capable && node.delegate !== undefined && (node.access.allowed || fallsBack(node));
}
