import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { idSchema } from "../../kernel/actions/common.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { fieldName, replicaIdOf } from "./model.ts";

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
  /** The DID of the node that told of it, unless it is on this one. */
  readonly via?: string;
}

const MAX_TOLD = 200;
/** Participants as one node tells another of them. */
export const toldSchema = z
  .array(
    z.object({
      replicaId: idSchema,
      brokerId: z.string().max(300),
      name: z.string().max(300),
      presence: z.object(presenceShape),
    }),
  )
  .max(MAX_TOLD)
  .default([]);
export type Told = z.output<typeof toldSchema>;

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

  /** Everyone but those that this node told of itself. */
  toTell(graph: string, node: string): Told {
    const others = this.in(graph).filter(({ via }) => via !== node);
    return others
      .slice(-MAX_TOLD)
      .map(({ replicaId, brokerId, name, presence }) => ({ replicaId, brokerId, name, presence }));
  }

  /** Replaces all that a node has told of. Says whether anyone came, moved or left. */
  hear(tx: Tx, contextId: string, via: string, told: Told): boolean {
    const known = new Map(this.in(contextId).flatMap((each) => (each.via === via ? [[each.replicaId, each]] : [])));
    const announce = (participant: Participant): void => tx.announce(PRESENCE_TOPIC, JSON.stringify(participant));
    let changed = false;
    for (const each of told) {
      const replicaId = replicaIdOf(`${via} ${each.replicaId}`);
      const old = known.get(replicaId);
      known.delete(replicaId);
      if (old && isDeepStrictEqual(old.presence, each.presence)) {
        if (tx.now - old.at < LIFE_MS / 4) continue;
      } else changed = true;
      announce({ ...each, contextId, replicaId, via, at: tx.now });
    }
    for (const gone of known.values()) announce({ ...gone, presence: { state: "offline" }, at: tx.now });
    return changed || known.size > 0;
  }
}
