import { isDeepStrictEqual } from "node:util";
import { invalidInput } from "../../kernel/action.ts";
import { parseJson } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { type Cell, itemOf } from "./cells.ts";
import {
  type Authorship,
  type Description,
  type Difference,
  type Edit,
  type Item,
  MAX_ITEM_BYTES,
  MAX_VALUE_DEPTH,
  type Target,
  targetOf,
} from "./model.ts";

function previousOf(old: Item, now: Item): Partial<Item> {
  const changed = Object.entries(old.data).filter(([name, value]) => !isDeepStrictEqual(value, now.data[name]));
  return { data: Object.fromEntries(changed), conflicts: old.conflicts };
}

/** The nodes and edges that a graph's cells add up to, kept current one item at a time. */
export class View {
  readonly items: Record<Target, Map<string, Item>> = { node: new Map(), edge: new Map() };
  /** Hears of each item that comes, changes or goes. */
  onDifference: ((item: Item) => unknown) | undefined;
  readonly #cells: Record<Target, Map<string, Map<string, Cell>>> = { node: new Map(), edge: new Map() };
  /** By node, whether or not it exists: the edges that name it. */
  readonly #edges = new Map<string, Set<string>>();
  readonly #resolution: Description["conflictResolution"];

  constructor(resolution: Description["conflictResolution"]) {
    this.#resolution = resolution;
  }

  /** An item's cells by key. Call `refresh` after changing them. */
  cellsOf(target: Target, id: string): Map<string, Cell> {
    const cells = this.#cells[target].get(id) ?? new Map<string, Cell>();
    this.#cells[target].set(id, cells);
    return cells;
  }

  /** Of all items that have cells, shown or not. */
  idsOf(target: Target): Iterable<string> {
    return this.#cells[target].keys();
  }

  /** The edges that show, from or to a node. */
  edgesAt(id: string): Item[] {
    return [...(this.#edges.get(id) ?? [])]
      .flatMap((edge) => this.items.edge.get(edge) ?? [])
      .filter(({ sourceId, targetId }) => sourceId === id || targetId === id);
  }

  /** A node, its edges, and the nodes at their other ends. */
  around(id: string): { nodes: Item[]; edges: Item[] } {
    if (!this.items.node.has(id)) throw new AmbitError("not_found", `The graph has no node ${id}.`);
    const edges = this.edgesAt(id);
    const near = new Set([id, ...edges.flatMap(({ sourceId = "", targetId = "" }) => [sourceId, targetId])]);
    return { nodes: [...near].flatMap((node) => this.items.node.get(node) ?? []), edges };
  }

  /** Works an item out again, and says what differs. An edge shows only while both of its ends do. */
  refresh(target: Target, id: string, by: Authorship): Difference[] {
    const old = this.items[target].get(id);
    let item = itemOf(this.cellsOf(target, id).values(), this.#resolution);
    const ends = item?.sourceId && item.targetId ? [item.sourceId, item.targetId] : [];
    for (const end of ends) this.#edges.set(end, (this.#edges.get(end) ?? new Set<string>()).add(id));
    if (!ends.every((end) => this.items.node.has(end))) item = undefined;
    if (isDeepStrictEqual(old, item)) return [];
    if (item) this.items[target].set(id, item);
    else this.items[target].delete(id);
    for (const each of [old, item]) if (each) this.onDifference?.(each);
    const own: Difference = {
      ...by,
      type: !item ? "delete" : old ? "update" : "add",
      targetType: target,
      targetId: id,
      previousValue: old && item ? previousOf(old, item) : old,
      newValue: item,
    };
    if (target === "edge" || own.type === "update") return [own];
    const edges = [...(this.#edges.get(id) ?? [])].flatMap((edge) => this.refresh("edge", edge, by));
    // In this order no subscriber ever holds an edge without its ends.
    return item ? [own, ...edges] : [...edges, own];
  }

  /** Throws unless every edit can be made, so that a batch is made whole or not at all. */
  check(edits: readonly (Edit & { id: string })[], resolving: boolean): void {
    const sizes = new Map<string, Map<string, number> | undefined>();
    const sizesOf = (data: object): [string, number][] =>
      Object.entries(data).map(([name, value]) => [name, Buffer.byteLength(name + JSON.stringify(value))]);
    const exists = (target: Target, id: string): boolean =>
      sizes.has(`${target} ${id}`) ? sizes.get(`${target} ${id}`) !== undefined : this.items[target].has(id);
    for (const [at, edit] of edits.entries()) {
      const [target, { id }] = [targetOf(edit), edit];
      const [name, item] = [`${target} ${id}`, this.items[target].get(id)];
      if (!("type" in edit)) {
        if (!exists(target, id)) throw new AmbitError("not_found", `The graph has no ${name}.`);
      } else if (sizes.has(name) || this.#cells[target].has(id)) {
        throw new AmbitError("conflict", `The graph has, or once had, a ${name}. Choose another id.`);
      }
      const missing =
        edit.op === "add_edge" && (["sourceId", "targetId"] as const).find((end) => !exists("node", edit[end]));
      if (missing) throw invalidInput([{ path: `edits.${at}.${missing}`, message: "The graph has no such node" }]);
      if (!("data" in edit)) {
        sizes.set(name, undefined);
        continue;
      }
      const disputed = Object.keys(item?.conflicts ?? {}).find((field) => Object.hasOwn(edit.data, field));
      if (disputed && !resolving) {
        const message = `"${disputed}" of ${name} has concurrent values. A person must choose one first.`;
        throw new AmbitError("conflict", message, { details: { conflict: item?.conflicts } });
      }
      const fields = new Map([...(sizes.get(name) ?? sizesOf(item?.data ?? {})), ...sizesOf(edit.data)]);
      if ([...fields.values()].reduce((sum, size) => sum + size, 0) > MAX_ITEM_BYTES)
        throw new AmbitError("too_large", `The data of ${name} would be over ${MAX_ITEM_BYTES / 1024} KB.`);
      try {
        parseJson(JSON.stringify(edit.data), MAX_VALUE_DEPTH + 1);
      } catch {
        throw invalidInput([{ path: `edits.${at}.data`, message: `Nests deeper than ${MAX_VALUE_DEPTH} levels` }]);
      }
      sizes.set(name, fields);
    }
  }
}
