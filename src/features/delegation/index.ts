/** Signed delegation between nodes: Federated Agent Web v0.2. */

import type { Feature } from "../../kernel/feature.ts";
import { Chain } from "../../protocols/faw/chain.ts";
import type { FawIdentity } from "../../protocols/faw/identity.ts";
import { readParcel } from "../../protocols/faw/parcel.ts";
import { FawRefusal } from "../../protocols/faw/refusal.ts";
import type { Manifest } from "../../protocols/faw/schemas.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { PEERS_TOPIC } from "../../services/peers/index.ts";
import { agentActions, capabilityActions } from "./agent-actions.ts";
import { Executor } from "./executor.ts";
import { fixedCheck } from "./fixed.ts";
import { chainIn } from "./freshness.ts";
import { capabilityFindings } from "./health.ts";
import { Issuer, SENT_TOPIC } from "./issuer.ts";
import { scopeCheck } from "./mandate.ts";
import { operatorActions } from "./operator-actions.ts";
import { FAW } from "./post.ts";
import { delegationSettings } from "./settings.ts";
import { receiveAction, Shared } from "./shared.ts";
import { delegationMigrations, pruneAttempts } from "./tables.ts";
import { httpReceiver, MESSAGES_PATH } from "./transports/http.ts";

const TICK_MS = 250;

/** Takes a peer's later manifests: its whole chain, or the next one alone. */
async function advancePin(shared: Shared, given: readonly Manifest[]): Promise<undefined> {
  const { node_id, manifest_sequence } = (given.at(-1) as Manifest).body;
  const pin = shared.pins.ofSigner(node_id);
  const pinned = pin.manifests.length;
  if (manifest_sequence <= pinned) return;
  // Only what follows the pinned head is read, so a stranger's chain fails at its first signature.
  const chain = new Chain([...pin.manifests, ...given.filter(({ body }) => body.manifest_sequence > pinned)]);
  await shared.takeIn(pin, { manifest: chain.headDigest }, (tx) =>
    shared.pins.save(tx, pin.peer.name, chain, { replace: false }),
  );
}

async function prune({ kernel, settings }: Shared): Promise<void> {
  const before = kernel.now() - settings.keepDays * 86_400_000;
  while (await kernel.commit(({ db }) => pruneAttempts(db, before)));
}

export const delegation: Feature = {
  name: "delegation",
  settings: delegationSettings,
  migrations: delegationMigrations,
  create(kernel) {
    const shared = new Shared(kernel);
    const { identity, peers, pins, post } = shared;
    const [issuer, executor] = [new Issuer(shared), new Executor(shared)];

    const ownIdentity = (): FawIdentity => {
      if (!identity.current) throw new AmbitError("not_found", "This node does not take delegations.");
      return identity.current;
    };
    const receive = async (bytes: Buffer, mayAnswer = false, traceparent?: string): Promise<string | undefined> => {
      ownIdentity();
      const parcel = readParcel(bytes);
      if ("delegation" in parcel) return executor.receive(parcel, mayAnswer, traceparent);
      if ("manifests" in parcel) return advancePin(shared, parcel.manifests);
      await issuer.accept(parcel);
      return undefined;
    };

    post.outbox.receivers.set(FAW, receive);
    post.outbox.listen(SENT_TOPIC, {
      async answered(answer) {
        try {
          const parcel = readParcel(answer);
          if ("receipt" in parcel) await issuer.accept(parcel);
        } catch (error) {
          // A key may be on its way, and a pin may be renewed. Any other refusal would only be repeated.
          if (!(error instanceof FawRefusal) || ["trust.unknown_key", "trust.stale"].includes(error.code)) throw error;
          kernel.logger.warn({ code: error.code, reason: error.message }, "A receipt was refused");
        }
      },
      failed: (tx, { key = "" }, error) => issuer.undelivered(tx, key, error),
    });
    peers.attach({
      name: FAW,
      offer: async () => (await identity.get()).chain.manifests,
      // The card is signed with the key that the operators compared, so it may bring a new chain.
      accept: (tx, { name }, document) => pins.save(tx, name, chainIn(document), { replace: true }),
    });

    // A listener may not await a commit, so changes are noted here and dealt with on the next tick.
    const due = { halts: true, recovery: false, transports: false };
    let state: "new" | "idle" | "ticking" = "new";
    const note = (topics: readonly string[], chore: keyof typeof due): void => {
      for (const topic of topics) {
        kernel.changes.on(topic, () => {
          due[chore] = true;
          startTicking();
        });
      }
    };
    note(["controls", "credential", "config", PEERS_TOPIC], "halts");
    note(["process"], "recovery");
    note(["faw-identity"], "transports");

    async function tick(): Promise<void> {
      const now = { ...due };
      due.halts = due.recovery = due.transports = false;
      if (now.transports && identity.current) await post.configure(identity.current.chain.nodeId);
      if (now.halts) await issuer.haltOrphans();
      if (now.recovery) await Promise.all([executor.recover(), issuer.resendSoon()]);
      await issuer.sweep();
    }

    function startTicking(): void {
      if (state !== "idle" || !identity.current) return;
      state = "ticking";
      kernel.every(TICK_MS, "delegations", tick);
      kernel.every(TICK_MS, "delegation inbox", () => post.poll("filesystem", 0, receive));
      kernel.every(TICK_MS, "delegation relay", () =>
        post.poll("nadi-github", (shared.settings.nadi?.pollSeconds ?? 0) * 1000, receive),
      );
      kernel.every(3_600_000, "old delegations", () => prune(shared));
    }

    async function configure(): Promise<void> {
      const { capabilities, filesystem, nadi } = shared.settings;
      kernel.catalog.provide("capabilities", capabilityActions(shared, issuer));
      if (!identity.current && Object.keys(capabilities).length === 0 && !filesystem && !nadi) return;
      await post.configure((await identity.publish()).chain.nodeId);
    }

    return {
      actions: [...agentActions(shared, issuer), ...operatorActions(shared), receiveAction],
      checks: [scopeCheck(shared), fixedCheck(kernel)],
      publicRoutes(app) {
        app.post(MESSAGES_PATH, httpReceiver(receive));
        app.get("/.well-known/faw-node.json", (c) => c.json(ownIdentity().chain.head));
      },
      async start() {
        await Promise.all([peers.loaded(), identity.load()]);
        await configure();
        // On the first tick, when upstream tools have had time to join the catalog.
        due.recovery = true;
        state = "idle";
        startTicking();
      },
      reconfigure: configure,
      stop: () => executor.stop(),
      health: () => capabilityFindings(shared),
    };
  },
};
