/** The Graph Context Protocol's roles, nodes and edges. All are plain data. */
import type { JsonObject } from "../json.ts";
import { AmbitError } from "../problem.ts";

export const SystemCapabilities = {
  READ_CONTEXT: "cap:read-context",
  WRITE_CONTEXT: "cap:write-context",
  TRAVERSE_GRAPH: "cap:traverse-graph",
  MODIFY_GRAPH: "cap:modify-graph",
  SEND_MESSAGES: "cap:send-messages",
  RECEIVE_MESSAGES: "cap:receive-messages",
  DISCOVER_AGENTS: "cap:discover-agents",
  DISCOVER_KNOWLEDGE: "cap:discover-knowledge",
  QUERY_REMOTE_CONTEXT: "cap:query-remote-context",
  DISCOVER_PEERS: "cap:discover-peers",
  DELEGATE_TASK: "cap:delegate-task",
} as const;

export const SystemRoles = {
  ADMIN: "role:admin",
  AGENT: "role:agent",
  USER: "role:user",
  OBSERVER: "role:observer",
} as const;

export interface Capability {
  readonly id: string;
  readonly name: string;
  readonly description: string;
  readonly metadata: JsonObject;
}

export interface ContextRule {
  /** Exact, `*`, or `a.*` for `a` and all below it. */
  readonly path: string;
  readonly access: "read" | "write" | "none";
  /** Each is `key`, `key=value` or `key!=value`, on the metadata of the node or context. All must hold. */
  readonly conditions?: readonly string[];
}

export interface Role extends Capability {
  readonly parentRole?: string;
  readonly capabilities: readonly Capability[];
  readonly contextRules: readonly ContextRule[];
  /** Set once `capabilities` and `contextRules` hold the ancestors' too. */
  readonly resolved?: true;
}

export interface GraphNode {
  readonly id: string;
  /** `agent`, `knowledge`, `context`, `generic`, or your own. */
  readonly kind: string;
  readonly role: Role;
  readonly metadata: JsonObject;
  readonly createdAt: string;
}

export interface Edge {
  readonly version: 1;
  readonly id: string;
  readonly source: string;
  readonly target: string;
  readonly type: string;
  readonly metadata: JsonObject;
  readonly createdAt: string;
  readonly bidirectional: boolean;
}

export interface Graph {
  readonly id: string;
  readonly nodes: ReadonlyMap<string, GraphNode>;
  readonly edges: readonly Edge[];
}

export function requireId(id: string): string {
  if (typeof id === "string" && id !== "") return id;
  throw new AmbitError("invalid_input", "An id is a string that is not empty.");
}

export const timestamp = (): string => new Date().toISOString();

export function createCapability(id: string, name: string, description: string, metadata: JsonObject = {}): Capability {
  return { id: requireId(id), name, description, metadata };
}

function firstOfEach<T>(items: readonly T[], keyOf: (item: T) => string): T[] {
  const seen = new Set<string>();
  return items.filter((item) => !seen.has(keyOf(item)) && seen.add(keyOf(item)));
}

/**
 * A role with all that it inherits, its own entries first. A parent that was named by id is looked up in `roles`;
 * if it is not there, or the chain is a cycle, this throws `unknown_role` rather than grant less in silence.
 */
export function resolveRole(role: Role, roles: readonly Role[] = []): Role {
  if (role.parentRole === undefined || role.resolved) return role;
  const others = roles.filter(({ id }) => id !== role.id);
  const found = others.find(({ id }) => id === role.parentRole);
  if (!found)
    throw new AmbitError("unknown_role", `The parent ${role.parentRole} of ${role.id} is missing, or in a cycle.`);
  const parent = resolveRole(found, others);
  return {
    ...role,
    resolved: true,
    capabilities: firstOfEach([...role.capabilities, ...parent.capabilities], ({ id }) => id),
    // A rule with conditions does not always apply, so it must not push out the parent's rule for the same path.
    contextRules: firstOfEach([...role.contextRules, ...parent.contextRules], ({ path, conditions = [] }) =>
      JSON.stringify([path, conditions]),
    ),
  };
}

export function createRole(
  id: string,
  name: string,
  description: string,
  capabilities: readonly Capability[] = [],
  contextRules: readonly ContextRule[] = [],
  parentRole?: Role | string,
  metadata: JsonObject = {},
): Role {
  const role = { id: requireId(id), name, description, capabilities, contextRules, metadata };
  if (typeof parentRole === "object") return resolveRole({ ...role, parentRole: parentRole.id }, [parentRole]);
  return parentRole === undefined ? role : { ...role, parentRole };
}

export function createNode(id: string, role: Role, metadata: JsonObject = {}, kind = "generic"): GraphNode {
  return { id: requireId(id), kind, role, metadata, createdAt: timestamp() };
}

export function createAgentNode(id: string, role: Role, metadata: JsonObject = {}): GraphNode {
  return createNode(id, role, metadata, "agent");
}

export function createKnowledgeNode(id: string, role: Role, metadata: JsonObject = {}): GraphNode {
  return createNode(id, role, metadata, "knowledge");
}

export function createEdge(
  id: string,
  source: string,
  target: string,
  type: string,
  metadata: JsonObject = {},
  bidirectional = false,
): Edge {
  return { version: 1, id: requireId(id), source, target, type, metadata, createdAt: timestamp(), bidirectional };
}

/** Resolves each node's role against `roles` and the other nodes' roles. Refuses a repeated node or a loose edge. */
export function createGraph(
  id: string,
  nodes: readonly GraphNode[] = [],
  edges: readonly Edge[] = [],
  roles: readonly Role[] = [],
): Graph {
  const known = firstOfEach([...roles, ...nodes.map(({ role }) => role)], (role) => role.id);
  const byId = new Map(nodes.map((node) => [node.id, { ...node, role: resolveRole(node.role, known) }]));
  if (byId.size < nodes.length) throw new AmbitError("invalid_input", "Two nodes have the same id.");
  const loose = edges.find(({ source, target }) => !byId.has(source) || !byId.has(target));
  if (loose) throw new AmbitError("invalid_input", `The edge ${loose.id} names a node that is not in the graph.`);
  return { id: requireId(id), nodes: byId, edges };
}

function covers(pattern: string, path: string): boolean {
  return pattern === path || pattern === "*" || (pattern.endsWith(".*") && `${path}.`.startsWith(pattern.slice(0, -1)));
}

function holds(condition: string, facts: JsonObject): boolean {
  const [, key = "", negated, value] = /^(.*?)(?:(!?)=(.*))?$/s.exec(condition) ?? [];
  const fact = Object.hasOwn(facts, key) ? facts[key] : undefined;
  return value === undefined ? Boolean(fact) : (fact !== undefined && String(fact) === value) !== (negated === "!");
}

/** The rules that apply, given the facts that conditions test. */
export function rulesOf(role: Role, facts: JsonObject): ContextRule[] {
  return resolveRole(role).contextRules.filter(({ conditions = [] }) => conditions.every((each) => holds(each, facts)));
}

/** The first rule that covers the path decides. With none, there is no access. */
export function accessTo(rules: readonly ContextRule[], path: string): ContextRule["access"] {
  return rules.find((rule) => covers(rule.path, path))?.access ?? "none";
}
