import type { JsonObject } from "../json.ts";
import { AmbitError } from "../problem.ts";
import { accessTo, type Graph, type GraphNode, rulesOf, SystemCapabilities } from "./graph.ts";
import { ACCESS_POLICY_KEY, accessPolicyOf, evaluatePolicy, standingOf } from "./policy.ts";

export class DiscoveryError extends AmbitError {}

export interface TagFilter {
  readonly tags?: readonly string[];
  readonly tagMode?: "any" | "all";
}

/** Filters combine with AND. They choose among the visible nodes, and do not stop the walk. */
export interface DiscoveryFilters extends TagFilter {
  readonly nodeIds?: readonly string[];
  readonly roleIds?: readonly string[];
  readonly metadata?: JsonObject;
  readonly capabilities?: readonly string[];
  readonly contentTypes?: readonly string[];
  readonly sources?: readonly string[];
  readonly maxDepth?: number;
}

export interface DiscoveryOptions {
  readonly kinds?: readonly string[];
  readonly maxDepth?: number;
  readonly edgeTypes?: readonly string[];
  readonly filters?: DiscoveryFilters;
}

export interface Discovered {
  readonly node: GraphNode;
  /** Node ids, from the requester to the node. */
  readonly path: readonly string[];
  readonly distance: number;
}

export interface DiscoveryResult {
  readonly requester: GraphNode;
  readonly nodes: readonly Discovered[];
  /** Always empty: naming a hidden node would reveal it. */
  readonly denied: readonly string[];
}

const WALKED = ["can-traverse", "can-access", "depends-on"];
const NEEDED: ReadonlyMap<string, string> = new Map([
  ["agent", SystemCapabilities.DISCOVER_AGENTS],
  ["knowledge", SystemCapabilities.DISCOVER_KNOWLEDGE],
]);

export function matchesTags(held: unknown, { tags = [], tagMode }: TagFilter): boolean {
  const has = (tag: string): boolean => Array.isArray(held) && held.includes(tag);
  return tags.length === 0 || (tagMode === "all" ? tags.every(has) : tags.some(has));
}

function matches({ id, role, metadata }: GraphNode, filters: DiscoveryFilters): boolean {
  const among = (list: readonly unknown[] | undefined, value: unknown): boolean => !list || list.includes(value);
  return (
    among(filters.nodeIds, id) &&
    among(filters.roleIds, role.id) &&
    among(filters.contentTypes, metadata.contentType) &&
    among(filters.sources, metadata.source) &&
    matchesTags(metadata.tags, filters) &&
    Object.entries(filters.metadata ?? {}).every(([key, value]) => metadata[key] === value) &&
    (filters.capabilities ?? []).every((wanted) => role.capabilities.some((held) => held.id === wanted))
  );
}

function neighbours(graph: Graph, edgeTypes: readonly string[]): Map<string, string[]> {
  const next = new Map([...graph.nodes.keys()].map((id): [string, string[]] => [id, []]));
  for (const { source, target, type, bidirectional } of graph.edges) {
    if (!edgeTypes.includes(type)) continue;
    next.get(source)?.push(target);
    if (bidirectional) next.get(target)?.push(source);
  }
  return next;
}

/** Breadth first from an agent, and only through nodes that its capabilities, its rules and their policies let it see. */
export function discoverNodes(graph: Graph, requesterId: string, options: DiscoveryOptions = {}): DiscoveryResult {
  const requester = graph.nodes.get(requesterId);
  if (requester?.kind !== "agent")
    throw new DiscoveryError("not_an_agent", `${requesterId} is not an agent of the graph.`);
  const { filters = {}, kinds, edgeTypes = WALKED, maxDepth = filters.maxDepth ?? 10 } = options;
  const standing = standingOf({ role: requester.role, capabilities: [] });
  const visible = (node: GraphNode): boolean =>
    standing.hasCapability(NEEDED.get(node.kind) ?? SystemCapabilities.TRAVERSE_GRAPH) &&
    accessTo(rulesOf(requester.role, node.metadata), `graph.nodes.${node.kind}`) !== "none" &&
    (!(ACCESS_POLICY_KEY in node.metadata) || evaluatePolicy(accessPolicyOf(node), standing).allowed);
  const next = neighbours(graph, edgeTypes);
  const seen = new Set([requesterId]);
  const reached: Discovered[] = [{ node: requester, path: [requesterId], distance: 0 }];
  for (const { node: from, path, distance } of reached) {
    for (const id of distance < maxDepth ? (next.get(from.id) ?? []) : []) {
      const node = seen.has(id) ? undefined : graph.nodes.get(id);
      seen.add(id);
      if (node && visible(node)) reached.push({ node, path: [...path, id], distance: distance + 1 });
    }
  }
  const nodes = reached.slice(1).filter(({ node }) => (!kinds || kinds.includes(node.kind)) && matches(node, filters));
  return { requester, nodes, denied: [] };
}

export function discoverAgents(graph: Graph, requesterId: string, filters?: DiscoveryFilters): DiscoveryResult {
  return discoverNodes(graph, requesterId, { kinds: ["agent"], filters });
}

export function discoverKnowledge(graph: Graph, requesterId: string, filters?: DiscoveryFilters): DiscoveryResult {
  return discoverNodes(graph, requesterId, { kinds: ["knowledge"], filters });
}
