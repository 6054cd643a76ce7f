import { isObject, type JsonObject } from "../json.ts";
import { accessTo, type ContextRule, type GraphNode, type Role, requireId, rulesOf, timestamp } from "./graph.ts";

export interface GraphContext {
  readonly id: string;
  readonly graphId: string;
  readonly currentNode: string;
  readonly accumulatedData: JsonObject;
  readonly role: Role;
  readonly metadata: JsonObject;
  readonly createdAt: string;
  readonly path: readonly string[];
}

export interface FieldFilter {
  /** A key, or keys joined by dots. It reaches into every item of a list. */
  readonly field: string;
  /** With any `include`, all else is dropped. `transform` replaces the field with `value`. */
  readonly operation: "include" | "exclude" | "transform";
  readonly value?: unknown;
}

export interface Propagation {
  readonly sourceContext: GraphContext;
  readonly targetNode: GraphNode;
  /** Holds no data if it did not succeed. */
  readonly propagatedContext: GraphContext;
  readonly filtersApplied: readonly FieldFilter[];
  readonly success: boolean;
  readonly error?: string;
}

export function createContext(
  id: string,
  graphId: string,
  currentNode: string,
  role: Role,
  data: JsonObject = {},
  metadata: JsonObject = {},
): GraphContext {
  return {
    id: requireId(id),
    graphId,
    currentNode,
    accumulatedData: data,
    role,
    metadata,
    createdAt: timestamp(),
    path: [],
  };
}

const within = (path: string, field: string): boolean => `${path}.`.startsWith(`${field}.`);

/** Rebuilds a value. `visit` gives each field's new value, or undefined to drop it. */
function mapFields(value: unknown, prefix: string, visit: (inner: unknown, path: string) => unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => mapFields(item, prefix, visit));
  if (!isObject(value)) return value;
  const kept: [string, unknown][] = [];
  for (const key of Object.keys(value)) {
    const inner = visit(value[key], prefix + key);
    if (inner !== undefined) kept.push([key, inner]);
  }
  return Object.fromEntries(kept);
}

/** Gives a function that makes filtered copies. Exclusion beats the other two operations, whatever the order. */
export function compileFilters(filters: readonly FieldFilter[]): (data: JsonObject) => JsonObject {
  const included = filters.filter(({ operation }) => operation === "include");
  const treatmentOf = (path: string): ((value: unknown) => unknown) => {
    const covering = filters.filter(({ field }) => within(path, field));
    if (covering.some(({ operation }) => operation === "exclude")) return () => undefined;
    const replacement = covering.find(({ operation }) => operation === "transform");
    if (replacement) return () => replacement.value ?? null;
    const prefix = `${path}.`;
    if (included.length === 0 || covering.length > 0) return (value) => mapFields(value, prefix, visit);
    if (!included.some(({ field }) => within(field, path))) return () => undefined;
    // Only on the way to an included field: keep nothing but the objects that may hold it.
    return (value) => {
      const holders = Array.isArray(value) ? value.filter(isObject) : isObject(value) ? value : undefined;
      return mapFields(holders, prefix, visit);
    };
  };
  const treatments = new Map<string, (value: unknown) => unknown>();
  const visit = (value: unknown, path: string): unknown => {
    if (!treatments.has(path)) treatments.set(path, treatmentOf(path));
    return treatments.get(path)?.(value);
  };
  return (data) => mapFields(data, "", visit) as JsonObject;
}

export const applyFilters = (data: JsonObject, filters: readonly FieldFilter[]): JsonObject =>
  compileFilters(filters)(data);

/** A field that no rule names has the access of the field that holds it. */
function readable(value: unknown, prefix: string, rules: readonly ContextRule[], inherited: boolean): unknown {
  const fallback: ContextRule = { path: "*", access: inherited ? "read" : "none" };
  const own = rules.filter(({ path }) => prefix === "" || path.startsWith(prefix));
  return mapFields(value, prefix, (inner, path) => {
    if (accessTo([...own, fallback], path) !== "none") return readable(inner, `${path}.`, rules, true);
    const part = isObject(inner) ? readable(inner, `${path}.`, rules, false) : undefined;
    return isObject(part) && Object.keys(part).length > 0 ? part : undefined;
  });
}

/** Hands on only the fields that the target's role may read, then filters them. It fails if that role may read none. */
export function propagateContext(
  context: GraphContext,
  targetNode: GraphNode,
  filters: readonly FieldFilter[] = [],
): Propagation {
  const permitted = readable(
    context.accumulatedData,
    "",
    rulesOf(targetNode.role, context.metadata),
    false,
  ) as JsonObject;
  const success = Object.keys(permitted).length > 0;
  const moved = { currentNode: targetNode.id, path: [...context.path, targetNode.id], role: targetNode.role };
  return {
    sourceContext: context,
    targetNode,
    propagatedContext: { ...context, ...(success && moved), accumulatedData: applyFilters(permitted, filters) },
    filtersApplied: success ? filters : [],
    success,
    ...(!success && { error: `The role ${targetNode.role.id} may read nothing in this context.` }),
  };
}
