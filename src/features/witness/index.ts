/** Peers witness each other's logs, so that rewriting history is caught even with the node's own key in hand. */

import { z } from "zod";
import { defineAction, type Signatures } from "../../kernel/action.ts";
import { OPERATOR_READ, OPERATOR_RECORD, plainText } from "../../kernel/actions/common.ts";
import { defineSettings } from "../../kernel/config/settings.ts";
import type { Feature, Finding, Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { matchesGlob } from "../../kernel/identity/rules.ts";
import type { DecisionHandler } from "../../kernel/inbox/inbox.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { openCheckpoint } from "../../protocols/checkpoint.ts";
import { verifyCosignature } from "../../protocols/cosignature.ts";
import { proveConsistency } from "../../protocols/merkle.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import { type Peer, type Peers, peerName, peers as peersService } from "../../services/peers/index.ts";
import { alarmText } from "./alarm.ts";
import { recordOfRestore } from "./restore.ts";
import { witnessMigrations } from "./tables.ts";
import { LOG_KEY, RESTORED, REWRITTEN, type Sighting, sightingOf, Witness } from "./witness.ts";

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof witnessActions> {}
}

const settings = defineSettings({
  witness: z
    .strictObject({
      peers: z.array(z.string().min(1)).default(["*"]).describe("The peers that witness this node, and are witnessed."),
      everyMinutes: z.number().min(0.001).default(10),
    })
    .prefault({}),
});

const LOOK_EVERY_MS = 60_000;
/** A peer that has missed this many checks is reported. */
const MISSED_CHECKS = 6;

const isWitness = (kernel: Kernel, { did, name }: Peer): boolean =>
  did !== undefined && kernel.config.read(settings).witness.peers.some((pattern) => matchesGlob(pattern, name));

async function forget({ db }: Tx, did: string): Promise<void> {
  for (const table of ["witnessed_logs", "witnessed_heads"] as const)
    await db.deleteFrom(table).where("did", "=", did).execute();
}

const decided: DecisionHandler = (tx, { status }, did) => status === "approved" && forget(tx, String(did));

async function sightings(kernel: Kernel, peers: Peers): Promise<Sighting[]> {
  const rows = await kernel.store.db.selectFrom("witnessed_logs").selectAll().execute();
  return rows.flatMap((row) => {
    const name = peers.find(row.did)?.name;
    return name === undefined ? [] : sightingOf(name, row);
  });
}

const witnessActions = (kernel: Kernel, peers: Peers, witness: Witness) => {
  const forWitnesses = {
    group: "peers",
    actionType: "Observe",
    unlisted: true,
    whilePaused: true,
    offeredTo(caller: Caller): boolean {
      const peer = caller.kind === "peer" && peers.of(caller);
      return peer ? isWitness(kernel, peer) : false;
    },
  } as const;
  return [
    defineAction({
      ...forWitnesses,
      name: "checkpoint_since",
      effect: "read",
      description: "A signed checkpoint of this node's log, with the proof that it extends an earlier size.",
      input: z.object({
        since: z.int().min(0),
        until: z.int().min(0).optional().describe("End the proof at this size."),
      }),
      async run({ since, until = Number.POSITIVE_INFINITY }) {
        const { key, note, size } = await kernel.checkpoints.sign();
        const end = Math.min(size, until);
        return {
          key,
          note,
          proof: since > 0 && since <= end ? await proveConsistency(kernel.log.subtrees, since, end) : [],
        };
      },
    }),
    defineAction({
      ...forWitnesses,
      name: "last_restore",
      effect: "read",
      description: "The log's last record of a restore below an index, with its proof in the log of the given size.",
      input: z.object({ before: z.int().min(0), size: z.int().min(0) }),
      run: async ({ before, size }) => recordOfRestore(kernel, before, Math.min(size, (await kernel.log.head()).size)),
    }),
    defineAction({
      ...forWitnesses,
      name: "add_cosignature",
      effect: "record",
      description: "Give this node a checkpoint of its log that you have co-signed.",
      input: z.object({ note: plainText(4000), key: plainText(500) }),
      run({ note, key }, call) {
        const { size } = openCheckpoint(note, kernel.checkpoints.verifierKey);
        const signed = { witness_key: key, note, size, signed_at: verifyCosignature(note, key) };
        if (signed.signed_at > kernel.now() + 3_600_000)
          throw new AmbitError("invalid_input", "The cosignature is dated ahead.");
        return call.commit(async ({ db }) => {
          await db
            .insertInto("cosignatures")
            .values({ did: call.caller.did, ...signed })
            .onConflict((conflict) => conflict.column("did").doUpdateSet(signed).where("cosignatures.size", "<=", size))
            .execute();
          return { size };
        });
      },
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "witness_peer",
      effect: "act",
      description: "Check now that a peer's log extends what this node saw before, and co-sign it.",
      input: z.object({ peer: peerName }),
      failed: ({ status }: Sighting) => status !== "consistent",
      run: ({ peer }) => witness.check(peers.active(peer)),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "accept_rewritten_log",
      description: "Forget what was witnessed of a peer's log, as after it has restored a backup.",
      input: z.object({ peer: peerName }),
      run: ({ peer }, call) =>
        call.commit(async (tx) => {
          const { did = "" } = peers.active(peer);
          await forget(tx, did);
          await kernel.inbox.withdraw(tx, `${REWRITTEN}:${did}`);
          return { peer };
        }),
    }),
    defineAction({
      ...OPERATOR_READ,
      name: "witness_status",
      description: "What this node has witnessed of its peers' logs, and their cosignatures on its own.",
      input: z.object({}),
      async run() {
        const rows = await kernel.store.db.selectFrom("cosignatures").selectAll().execute();
        const cosignatures = rows.map(({ did, witness_key: key, note: checkpoint, size, signed_at }) => {
          return {
            peer: peers.find(did)?.name ?? did,
            size,
            key,
            checkpoint,
            signedAt: new Date(signed_at).toISOString(),
          };
        });
        return { witnessed: await sightings(kernel, peers), cosignatures };
      },
    }),
  ];
};

export const witness: Feature = {
  name: "witness",
  settings,
  migrations: witnessMigrations,
  create(kernel) {
    const peers = kernel.use(peersService);
    const witness = new Witness(kernel, peers);
    const everyMs = (): number => kernel.config.read(settings).witness.everyMinutes * 60_000;
    const watched = (): Peer[] =>
      peers.all().filter((peer) => peer.url && peers.isActive(peer) && isWitness(kernel, peer));
    peers.attach({ name: LOG_KEY, offer: () => kernel.checkpoints.verifierKey, accept() {} });

    let nextRound = 0;
    async function round(): Promise<void> {
      if (kernel.now() < nextRound) return;
      nextRound = kernel.now() + everyMs();
      const report = (peer: string, error: unknown): void =>
        kernel.logger.warn({ peer, reason: messageOf(error) }, "A peer's log could not be witnessed");
      await Promise.all(watched().map((peer) => witness.check(peer).catch((error) => report(peer.name, error))));
    }

    async function health(): Promise<Finding[]> {
      const seen = await sightings(kernel, peers);
      return watched().map(({ name, addedAt }): Finding => {
        const [subject, sighting] = [`log of ${name}`, seen.find(({ peer }) => peer === name)];
        const alarm = sighting?.alarm;
        if (alarm) return { subject, status: alarm.restore ? "warning" : "error", message: alarmText(name, alarm) };
        const silence = kernel.now() - (sighting ? Date.parse(sighting.seenAt) : addedAt);
        const message = sighting ? `Witnessed at ${sighting.size} entries, ${sighting.seenAt}.` : "Not witnessed yet.";
        return silence > MISSED_CHECKS * everyMs()
          ? { subject, status: "warning", message: `${message} Find out why: ambit witness check ${name}` }
          : { subject, status: "ok", message };
      });
    }

    return {
      actions: witnessActions(kernel, peers, witness),
      decisions: { [REWRITTEN]: decided, [RESTORED]: decided },
      start: () => kernel.every(Math.min(LOOK_EVERY_MS, everyMs()), "witness", round),
      health,
    };
  },
};
