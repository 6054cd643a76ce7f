import { z } from "zod";
import { idSchema } from "../../kernel/actions/common.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { fieldName } from "./model.ts";

export const presenceShape = {
  state: z.enum(["active", "idle", "away", "offline"]).default("active"),
  cursor: z
    .strictObject({ nodeId: idSchema, field: fieldName.optional(), offset: z.int().min(0).optional() })
    .optional(),
  selection: z.strictObject({ startNodeId: idSchema, endNodeId: idSchema }).optional(),
};

export interface Participant {
  readonly contextId: string;
  /** One tab, socket or run. */
  readonly replicaId: string;
  readonly brokerId: string;
  readonly name: string;
  readonly presence: z.output<z.ZodObject<typeof presenceShape>>;
  readonly at: number;
}

/** Announced with the participant as JSON, which is how every process of the node hears of it. */
export const PRESENCE_TOPIC = "graph-presence";
const LIFE_MS = 90_000;
const MAX_PARTICIPANTS = 10_000;

/** Who is looking at which graph. It is not kept over a restart, and lapses unless it is repeated. */
export class Presence {
  readonly #all = new Map<string, Participant>();
  readonly #kernel: Kernel;

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
    kernel.changes.on(PRESENCE_TOPIC, (json) => {
      if (!json) return;
      const participant = JSON.parse(json) as Participant;
      const key = `${participant.contextId} ${participant.replicaId}`;
      this.#all.delete(key);
      if (participant.presence.state !== "offline") this.#all.set(key, participant);
      if (this.#all.size > MAX_PARTICIPANTS) this.#all.delete(this.#all.keys().next().value ?? "");
    });
  }

  in(graph: string): Participant[] {
    const since = this.#kernel.now() - LIFE_MS;
    return [...this.#all.values()].filter(({ contextId, at }) => contextId === graph && at > since);
  }
}
