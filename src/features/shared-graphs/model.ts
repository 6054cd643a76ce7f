/** What a shared graph is made of, as callers see it. */
import { hash } from "node:crypto";
import { z } from "zod";
import { idSchema, plainText } from "../../kernel/actions/common.ts";
import { MEGABYTE } from "../../kernel/config/core.ts";
import type { Taint } from "../../kernel/labels.ts";
import type { JsonObject } from "../../protocols/json.ts";

export const MAX_ITEM_BYTES = 256 * 1024;
export const MAX_VALUE_DEPTH = 32;
/** Past this a graph takes only deletions. */
export const MAX_GRAPH_BYTES = 16 * MEGABYTE;
/** Leaves room for replicas that each grew while apart. In base 64 it still fits a message of the default size. */
export const MAX_UPDATE_BYTES = 22 * MEGABYTE;

export const LEVELS = ["none", "read", "write", "admin", "owner"] as const;
export type Level = (typeof LEVELS)[number];
export const atLeast = (level: Level, needed: Level): boolean => LEVELS.indexOf(level) >= LEVELS.indexOf(needed);

export const descriptionShape = {
  name: plainText(200).min(1),
  description: plainText(2000).default(""),
  isPublic: z.boolean().default(false).describe("Every peer, and every agent that has the graph tools, may read it."),
  syncStrategy: z.literal("crdt", "Graphs always merge as a CRDT: give crdt, or leave it out").default("crdt"),
  conflictResolution: z
    .enum(["auto_merge", "manual", "last_write_wins", "first_write_wins"])
    .default("auto_merge")
    .describe("With manual, concurrent values of one field are kept for a person to choose."),
};
export type Description = z.output<z.ZodObject<typeof descriptionShape>>;

export interface Member {
  readonly brokerId: string;
  readonly name: string;
  readonly level: Level;
}

/** All about a graph but its content. */
export interface Header extends Description {
  readonly id: string;
  /** The DID of its home: the node that decides which other nodes take part. */
  readonly ownerBrokerId: string;
  readonly createdAt: string;
  readonly accessList: readonly Member[];
  /** The DIDs of the nodes that have fetched it, and of its home. */
  readonly nodes: readonly string[];
  readonly taint: Taint;
  /** Set on a replica. `level` is what the home last said that this node may do. */
  readonly replica?: {
    readonly level: Level;
    readonly status: "syncing" | "synced" | "offline" | "removed" | "left";
    readonly problem?: string;
  };
}

/** A node's name in version vectors. */
export const replicaIdOf = (did: string): string => hash("sha256", did).slice(0, 8);

export const clockSchema = z.record(z.string().max(100), z.int().min(0));
export type Clock = z.output<typeof clockSchema>;

export const targetSchema = z.enum(["node", "edge"]);
export type Target = z.output<typeof targetSchema>;

export const fieldName = z.string().min(1).max(200);
export const typeName = z.string().min(1).max(200);
const data = z.record(fieldName, z.unknown());

export const editSchema = z.discriminatedUnion("op", [
  z.strictObject({ op: z.literal("add_node"), id: idSchema.optional(), type: typeName, data: data.default({}) }),
  z.strictObject({
    op: z.literal("add_edge"),
    id: idSchema.optional(),
    type: typeName,
    sourceId: idSchema,
    targetId: idSchema,
    data: data.default({}),
  }),
  z.strictObject({
    op: z.enum(["update_node", "update_edge"]),
    id: idSchema,
    data: data.describe("Merged field by field. A null removes its field."),
  }),
  z.strictObject({ op: z.enum(["delete_node", "delete_edge"]), id: idSchema }),
]);
export type Edit = z.output<typeof editSchema>;
export const targetOf = ({ op }: Edit): Target => (op.endsWith("node") ? "node" : "edge");

export interface Authorship {
  /** The node where it was written. The graph's home checks this. */
  readonly replicaId: string;
  /** The person or agent, as that node names them. */
  readonly author: string;
  readonly timestamp: string;
}

/** A node, or with `sourceId` and `targetId` an edge. */
export interface Item {
  readonly id: string;
  readonly type: string;
  readonly sourceId?: string;
  readonly targetId?: string;
  readonly data: JsonObject;
  readonly version: number;
  readonly createdBy: string;
  readonly createdAt: string;
  readonly updatedAt: string;
  /** In a manual graph: the concurrent values of each field that has several. */
  readonly conflicts?: Readonly<Record<string, readonly (Authorship & { readonly value: unknown })[]>>;
}

export interface Difference extends Authorship {
  readonly type: "add" | "update" | "delete";
  readonly targetType: Target;
  readonly targetId: string;
  /** What the fields that changed held before; for a deletion, the whole item. */
  readonly previousValue?: Partial<Item>;
  readonly newValue?: Item;
}

/** One entry of a node's history of a graph. */
export interface Change extends Difference {
  readonly id: string;
  readonly contextId: string;
  /** Its place in this node's history, from 1. */
  readonly version: number;
  readonly brokerId: string;
  readonly vectorClock: Clock;
}
