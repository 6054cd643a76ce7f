/** The operator's actions: the node's identity, pinned peers, the record of attempts, and evidence. */
import { z } from "zod";
import { type Call, defineAction, parseInput, type Signatures } from "../../kernel/action.ts";
import { OPERATOR_READ, OPERATOR_RECORD } from "../../kernel/actions/common.ts";
import { Chain } from "../../protocols/faw/chain.ts";
import { decodeSeeds, encodeSeeds, FawIdentity } from "../../protocols/faw/identity.ts";
import { type Delegation, digestSchema, uuidSchema } from "../../protocols/faw/schemas.ts";
import { proveInclusion } from "../../protocols/merkle.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { peerName, peerUrl, savePeer, storedPeer, termsShape } from "../../services/peers/index.ts";
import type { Evidence, LogProof } from "./folder/bundle.ts";
import { NO_RECEIPT, receiptOf, resultText } from "./outcome.ts";
import type { Shared } from "./shared.ts";
import { findIssued, findReceived, type Listed, latestAttempts, present, receivedId } from "./tables.ts";
import { relayAddress, TRANSPORTS } from "./transports/addresses.ts";

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof operatorActions> {}
}

const manifests = z.array(z.unknown()).min(1);

function describeAttempt(direction: "issued" | "received", row: Listed) {
  const { attempt_id: attemptId, capability, deadline } = (JSON.parse(row.delegation) as Delegation).body;
  const lapsed = row.state === "timed_out" ? { status: "timed_out", failure: NO_RECEIPT, usage: undefined } : undefined;
  const { status = "pending", failure, usage } = receiptOf(row) ?? lapsed ?? {};
  const [at, hasReceipt] = [new Date(row.created_at).toISOString(), row.receipt !== null];
  return {
    direction,
    attemptId,
    peer: row.peer,
    capability,
    status,
    failure,
    usage,
    at,
    deadline,
    hasReceipt,
    digest: row.digest,
  };
}

async function proveLogged({ kernel }: Shared, trace: string | null): Promise<LogProof | undefined> {
  const logged = trace ? await kernel.log.ofCall(trace) : [];
  if (logged.length === 0) return undefined;
  const { key, note, size } = await kernel.checkpoints.sign();
  const stored = kernel.store.db.selectFrom("log").select(["idx", "body"]);
  const rows = await stored
    .where(
      "idx",
      "in",
      logged.map(({ index }) => index),
    )
    .execute();
  const entries = rows.map(async ({ idx, body }) => ({
    index: idx,
    text: body,
    proof: await proveInclusion(kernel.log.subtrees, idx, size),
  }));
  return { key, checkpoint: note, entries: await Promise.all(entries) };
}

async function evidenceOf(shared: Shared, attemptId: string, withLog: boolean): Promise<Evidence> {
  const { kernel, pins } = shared;
  const [issued] = await findIssued(kernel.store.db, { id: attemptId });
  const received = pins.all().map(({ nodeId }) => findReceived(kernel.store.db, { id: receivedId(nodeId, attemptId) }));
  const row = issued ?? (await Promise.all(received)).flat()[0];
  if (!row) throw new AmbitError("not_found", "There is no such attempt. See: ambit delegation list");
  if (!row.receipt) throw new AmbitError("conflict", "This attempt has no receipt.");
  const [own, other] = [(await shared.identity.get()).chain.manifests, pins.ofSigner(row.node_id).manifests];
  return {
    issuer: issued ? own : other,
    executor: issued ? other : own,
    delegation: row.delegation,
    receipt: row.receipt,
    result: issued ? await resultText(shared, issued) : (row.result ?? undefined),
    attachments: present(row.context, row.receipt_context),
    log: withLog ? await proveLogged(shared, row.trace) : undefined,
  };
}

export const operatorActions = (shared: Shared) => {
  const { kernel, identity, pins, peers } = shared;
  const changed = async (call: Call, edit: (own: FawIdentity, now: number) => FawIdentity) =>
    call.commit(async (tx) => (await identity.change(tx, (own) => edit(own, tx.now))).chain.summary());
  return [
    defineAction({
      ...OPERATOR_READ,
      name: "delegation_status",
      description: "This node's FAW identity, and each pinned peer.",
      input: z.object({}),
      run: () => ({
        identity: identity.current?.chain.summary(),
        peers: pins.all().map((pin) => ({
          ...pin.chain.summary(),
          name: pin.peer.name,
          status: peers.describe(pin.peer).status,
          transport: pin.transport,
          address: pin.address ?? pin.peer.url,
          isAmbit: pin.isAmbit,
          stale: shared.freshness.isStale(pin),
        })),
      }),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "pin_manifest",
      actionType: "EstablishTrust",
      description: "Pin a FAW node's manifest chain, or change how a peer is reached. A new name becomes a peer.",
      input: z.object({
        name: peerName,
        manifests: manifests.optional(),
        transport: z.enum(TRANSPORTS).optional(),
        address: z.string().optional().describe("The URL for messages, or the relay address."),
        roles: z.array(z.string().min(1)).optional(),
        replace: z.boolean().default(false).describe("Take a chain that does not continue the pinned one."),
      }),
      keepInput: ({ manifests: _manifests, ...rest }) => rest,
      async run({ name, manifests, roles, replace, ...route }, call) {
        const chain = manifests ? new Chain(manifests) : pins.ofPeer(peers.active(name)).chain;
        const old = peers.find(name);
        const transport = route.transport ?? (route.address ? "http" : old ? undefined : "filesystem");
        const schema =
          transport === "nadi-github" ? relayAddress : old?.url || transport !== "http" ? peerUrl.optional() : peerUrl;
        const { address } = parseInput(z.object({ address: schema }), route);
        if (transport === "didcomm" && (address || !old?.did || !old.url)) {
          throw new AmbitError("invalid_input", "DIDComm needs a paired node, and uses the address that it has.");
        }
        const polled = transport === "filesystem" || transport === "nadi-github";
        if (polled && !shared.settings[transport === "filesystem" ? transport : "nadi"]) {
          throw new AmbitError("invalid_input", `Configure the ${transport} transport under delegation first.`);
        }
        const terms = z.object(termsShape).parse({ roles });
        peers.checkTerms(terms);
        if (chain.nodeId === (await identity.get()).chain.nodeId)
          throw new AmbitError("conflict", "That is this node.");
        return call.commit(async (tx) => {
          const peer = await storedPeer(tx.db, name);
          if (peer && roles && (peer.revoked || peer.origin === "config")) {
            throw new AmbitError("conflict", `Change the roles of ${name} with its trust, not with its manifest.`);
          }
          if (!peer || roles) await savePeer(tx, { ...terms, name, origin: "faw", ...peer, roles: terms.roles });
          await pins.save(tx, name, chain, { transport, address, replace });
          return { name, ...chain.summary() };
        });
      },
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "rotate_faw_key",
      description: "Sign with a new key from now on. What the old key signed stays valid.",
      input: z.object({}),
      run: (_, call) => changed(call, (own, now) => own.rotated(now)),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "revoke_faw_key",
      description: "Void a key, and everything that it ever signed.",
      input: z.object({ kid: digestSchema }),
      run: ({ kid }, call) => changed(call, (own, now) => own.revoked(kid, now)),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "export_faw_identity",
      description: "This node's manifest chain and, if asked, its private keys.",
      input: z.object({ keys: z.boolean().default(false) }),
      keepResult: () => undefined,
      async run({ keys }) {
        const { chain, seeds } = await identity.get();
        return { manifests: chain.manifests, seeds: keys ? encodeSeeds(seeds) : {} };
      },
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "import_faw_identity",
      description: "Take over the identity of a FAW node.",
      input: z.object({ manifests, seeds: z.record(z.string(), z.base64url()), replace: z.boolean().default(false) }),
      keepInput: () => undefined,
      async run({ manifests, seeds, replace }, call) {
        const given = new FawIdentity(manifests, decodeSeeds(seeds));
        return changed(call, (own) => {
          const wouldLose = pins.all().length > 0 || own.chain.nodeId === given.chain.nodeId;
          if (replace || !wouldLose || given.chain.extends(own.chain)) return given;
          throw new AmbitError(
            "conflict",
            "Peers may have pinned this node's present chain. Pass --replace to discard it.",
          );
        });
      },
    }),
    defineAction({
      ...OPERATOR_READ,
      name: "list_delegations",
      description: "The delegations that this node issued and received, newest first.",
      input: z.object({ pending: z.boolean().default(false), limit: z.int().min(1).max(1000).default(100) }),
      async run({ pending, limit }) {
        const { issued, received } = await latestAttempts(kernel.store.db, pending, limit);
        return [
          ...issued.map((row) => describeAttempt("issued", row)),
          ...received.map((row) => describeAttempt("received", row)),
        ]
          .sort((a, b) => b.at.localeCompare(a.at))
          .slice(0, limit);
      },
    }),
    defineAction({
      ...OPERATOR_READ,
      name: "delegation_evidence",
      description: "An attempt's signed documents, both chains, its result and a proof that the log holds it.",
      input: z.object({ attemptId: uuidSchema, log: z.boolean().default(true) }),
      run: ({ attemptId, log }) => evidenceOf(shared, attemptId, log),
    }),
  ];
};
