/**
 * A graph is one Yjs map of cells. A cell holds one value of one field, under a key that names the node which wrote it.
 * A write removes the cells that its author had seen, so what remains of a field is exactly its concurrent values.
 */
import { z } from "zod";
import { parseInput } from "../../kernel/action.ts";
import { idSchema } from "../../kernel/actions/common.ts";
import { parseJson } from "../../protocols/json.ts";
import {
  type Authorship,
  type Description,
  type Item,
  MAX_ITEM_BYTES,
  MAX_VALUE_DEPTH,
  type Target,
  targetSchema,
  typeName,
} from "./model.ts";

/** An item's type and ends. Fields of its data start with a dot. */
export const HEAD = "head";
/** A deleted item stays deleted, whatever was written to it meanwhile. */
export const GONE = "gone";

export interface Cell {
  readonly key: string;
  readonly target: Target;
  readonly id: string;
  readonly field: string;
  readonly replica: string;
  readonly at: number;
  /** The writing node's counter just before the write. */
  readonly counter: number;
  readonly version: number;
  readonly author: string;
  readonly value: unknown;
}

const LAST_TIME = 253_402_300_799_999;
const count = z.int().min(0);
const keySchema = z.tuple([targetSchema, idSchema, z.string().regex(/^(head|gone|\..{1,200})$/s), z.string(), count]);
const contentSchema = z.tuple([count.max(LAST_TIME), count, count.max(2 ** 40), z.string().max(200), z.unknown()]);
const heads = {
  node: z.strictObject({ type: typeName }),
  edge: z.strictObject({ type: typeName, sourceId: idSchema, targetId: idSchema }),
};

/** `slot` tells apart concurrent values that were written through one node. */
export const keyOf = (target: Target, id: string, field: string, replica: string, slot: number): string =>
  JSON.stringify([target, id, field, replica, slot]);

export const contentOf = ({ at, counter, version, author, value }: Cell): string =>
  JSON.stringify([at, counter, version, author, value]);

export const placeOf = (key: string): z.output<typeof keySchema> => JSON.parse(key);

/** For a cell that was checked when it came. */
export function readCell(key: string, content: string): Cell {
  const [target, id, field, replica] = placeOf(key);
  const [at, counter, version, author, value] = JSON.parse(content) as z.output<typeof contentSchema>;
  return { key, target, id, field, replica, at, counter, version, author, value };
}

/** Throws unless this is a key that `replica` may write. */
export function checkKey(key: string, replica: string): void {
  const [target, id, field, , slot] = parseInput(keySchema, parseJson(key, 1));
  if (key !== keyOf(target, id, field, replica, slot)) throw new Error("A cell is in another node's name.");
}

export function checkContent(key: string, content: unknown): void {
  const text = parseInput(z.string().max(MAX_ITEM_BYTES + 2000), content);
  const [, , , , value] = parseInput(contentSchema, parseJson(text, MAX_VALUE_DEPTH + 1));
  const [target, , field] = placeOf(key);
  if (field === HEAD) parseInput(heads[target], value);
}

export const byTime = (a: Cell, b: Cell): number => a.at - b.at || (a.key < b.key ? -1 : 1);

export const authorshipOf = ({ replica, author, at }: Cell): Authorship => ({
  replicaId: replica,
  author,
  timestamp: new Date(at).toISOString(),
});

/** What an item's cells say. It depends on nothing else, so replicas with the same cells show the same item. */
export function itemOf(given: Iterable<Cell>, resolution: Description["conflictResolution"]): Item | undefined {
  const cells = [...given].sort(byTime);
  const head = cells.find(({ field }) => field === HEAD);
  if (!head || cells.some(({ field }) => field === GONE)) return undefined;
  const fields = new Map<string, Cell[]>();
  for (const cell of cells)
    if (cell.field !== HEAD) fields.set(cell.field.slice(1), [...(fields.get(cell.field.slice(1)) ?? []), cell]);
  const sorted = [...fields].sort(([a], [b]) => (a < b ? -1 : 1));
  const shown = sorted.map(([name, values]) => [name, values.at(resolution === "first_write_wins" ? 0 : -1)?.value]);
  const conflicts = (resolution === "manual" ? sorted : [])
    .filter(([, values]) => values.length > 1 && new Set(values.map(({ value }) => JSON.stringify(value))).size > 1)
    .map(([name, values]) => [name, values.map((cell) => ({ ...authorshipOf(cell), value: cell.value }))]);
  return {
    id: head.id,
    ...(head.value as { type: string }),
    data: Object.fromEntries(shown.filter(([, value]) => value !== null)),
    version: cells.reduce((most, { version }) => Math.max(most, version), 0),
    createdBy: head.author,
    createdAt: new Date(head.at).toISOString(),
    updatedAt: new Date((cells.at(-1) ?? head).at).toISOString(),
    ...(conflicts.length > 0 && { conflicts: Object.fromEntries(conflicts) }),
  };
}
