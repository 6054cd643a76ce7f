/** Knowledge nodes: each source that a caller may read, and the views that the owner has published. */
import type { Call } from "../../kernel/action.ts";
import type { Config } from "../../kernel/config/load.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { Taint } from "../../kernel/labels.ts";
import { SystemCapabilities } from "../../protocols/gcp/graph.ts";
import { evaluatePolicy, type PolicyDecision, type Standing } from "../../protocols/gcp/policy.ts";
import { applyFilters } from "../../protocols/gcp/propagation.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import {
  firstMatches,
  type RecordQuery,
  type Records,
  type SearchMode,
  type Sources,
  sourceSettings,
} from "../../services/sources/index.ts";
import { type KnowledgeEntry, querySettings, unpublished } from "./settings.ts";

export interface Knowledge extends KnowledgeEntry {
  /** `knowledge:<name>`. */
  readonly id: string;
  readonly access: PolicyDecision;
  /** The caller is a reader of the source itself, so no filter applies. */
  readonly whole: boolean;
}

/** The most records of a filtered view that one query looks through. */
const MAX_SCANNED = 100_000;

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

function overriding<T extends object>(target: T, changes: Partial<T>): T {
  return new Proxy(target, {
    get(_, key) {
      const value: unknown = Reflect.get(key in changes ? changes : target, key);
      return typeof value === "function" ? value.bind(target) : value;
    },
  });
}

/** The caller, with the one right that the owner's view adds. */
export function viewer(caller: Caller, { source }: Pick<Knowledge, "source">): Caller {
  return overriding(caller, { mayRead: (roles, name) => name === source || caller.mayRead(roles, name) });
}

/** What a call reads through a view is for the view's roles as well. */
function throughView(call: Call, { source, readableByRoles }: Knowledge): Call {
  const { caller } = call;
  const readers = caller.config.read(sourceSettings).sources[source]?.readers ?? [];
  const held = readableByRoles.filter((role) => caller.mayRead([role]));
  const widened = (list: readonly string[]): readonly string[] => (list === readers ? [...list, ...held] : list);
  return overriding(call, {
    caller: viewer(caller, { source }),
    holds: (taint: Taint) => call.holds({ ...taint, readers: taint.readers.map(widened) }),
  });
}

/** Reads a node that the caller has been found to have access to. */
export async function readKnowledge(
  sources: Sources,
  given: Call,
  node: Knowledge,
  mode: SearchMode | "structured",
  query: RecordQuery,
): Promise<Records> {
  const call = node.whole ? given : throughView(given, node);
  const filters = node.whole ? [] : node.filters.filter(({ except }) => !given.caller.mayRead(except));
  const filtered = (records: readonly object[]): JsonObject[] =>
    records.map((record) => applyFilters({ ...record }, filters));
  const { text = "", ...conditions } = query;
  const hasRecords = sources.registry.require(call.caller, node.source).adapter?.query !== undefined;
  const showsText = applyFilters({ text }, filters).text === text;
  if (mode !== "structured" && text !== "" && !hasRecords && showsText) {
    const limit = conditions.where ? 1000 : query.limit;
    return firstMatches(
      filtered(await sources.search(call, { query: text, mode, limit, source: node.source })),
      conditions,
    );
  }
  if (filters.length === 0) return sources.query(call, node.source, query);
  // A question is matched only against what is left after the filters. Otherwise its hits would spell out a hidden field.
  const all = await sources.query(call, node.source, { limit: MAX_SCANNED });
  const found = await firstMatches(filtered(all.records), query);
  return { ...found, truncated: found.truncated || all.truncated };
}
