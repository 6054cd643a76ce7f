/** The WebSocket frames of Agent Context Graph. */
import { z } from "zod";
import { idSchema } from "../../../kernel/actions/common.ts";
import { newId } from "../../../platform/ids.ts";
import { isObject } from "../../../protocols/json.ts";
import { type Change, clockSchema, targetSchema } from "../model.ts";

const frame = <Type extends string, Payload extends z.ZodType>(type: Type, payload: Payload) =>
  z.object({ type: z.literal(type), payload });

/** Channels that follow another feature's list. Each is also the topic that is announced when that list changes. */
export const FEEDS = {
  notifications: { action: "list_social_notifications", frame: "notification" },
  federation: { action: "list_notifications", frame: "federation_message" },
} as const;
export type Feed = keyof typeof FEEDS;

const channel = z.discriminatedUnion("channel", [
  z.object({ channel: z.enum(["context", "presence"]), contextId: idSchema }),
  z.object({ channel: z.enum(["notifications", "federation"]) }),
]);
export type Channel = z.output<typeof channel>;

const change = z.object({
  type: z.enum(["add", "update", "move", "delete"]),
  targetType: targetSchema,
  targetId: idSchema.optional(),
  newValue: z.looseObject({}).nullish(),
  vectorClock: clockSchema.optional(),
});

export const clientFrame = z.discriminatedUnion("type", [
  frame("auth", z.object({ brokerId: z.string().optional(), token: z.string().max(1000).default("") })),
  frame("subscribe", channel),
  frame("unsubscribe", channel),
  frame("context_change", z.object({ contextId: idSchema, change })),
  frame("presence_update", z.object({ contextId: idSchema, presence: z.looseObject({}) })),
  frame("sync_request", z.object({ contextId: idSchema, replicaId: idSchema.optional(), after: z.int().default(0) })),
  z.object({ type: z.enum(["ping", "pong"]) }),
]);
export type ClientFrame = z.output<typeof clientFrame>;

/** An update's `newValue` is an item with `data`, or the fields themselves. The action checks the edit. */
export function editOf({ type, targetType, targetId: id, newValue }: z.output<typeof change>): object {
  if (type === "delete") return { op: `delete_${targetType}`, id };
  const { type: itemType, sourceId, targetId, data } = newValue ?? {};
  if (type !== "add") return { op: `update_${targetType}`, id, data: isObject(data) ? data : newValue };
  return { op: `add_${targetType}`, id, type: itemType, data, ...(targetType === "edge" && { sourceId, targetId }) };
}

/** Encoded once, however many sockets it goes to. */
export const encodeFrame = (type: string, payload: unknown, id: unknown = newId()): Buffer =>
  Buffer.from(JSON.stringify({ type, id, timestamp: new Date().toISOString(), payload }));

export const changeFrame = (change: Change): Buffer =>
  encodeFrame("context_change", { contextId: change.contextId, change, [change.targetType]: change.newValue });
