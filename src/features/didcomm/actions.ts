import { randomUUID } from "node:crypto";
import { z } from "zod";
import { type Call, defineAction, parseInput, type RunnableAction } from "../../kernel/action.ts";
import { OPERATOR_READ } from "../../kernel/actions/common.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { outbox } from "../../services/outbox/index.ts";
import { isFirstUse, type Peer, peers } from "../../services/peers/index.ts";
import { STRANGER_BUDGET, takeFromStranger } from "../../services/threads/strangers.ts";
import type { Courier } from "./courier.ts";
import { addressee, DIDCOMM, type Draft, LONGEST_TEXT, TYPES } from "./terms.ts";

const peerField = z.string().min(1).max(300).describe("The peer's name or DID.");
const basicBody = z.object({ content: z.string().max(LONGEST_TEXT) });

export const RECEIVE = "receive_didcomm_message";

export function queue(kernel: Kernel, tx: Tx, peer: Peer, draft: Omit<Draft, "id">, agent?: string): Promise<boolean> {
  return kernel.use(outbox).send(tx, { transport: DIDCOMM, to: peer.did ?? "", body: JSON.stringify(draft), agent });
}

export function receiveAction(kernel: Kernel): RunnableAction {
  async function take(tx: Tx, { caller }: Call, { id, type, body }: Draft): Promise<{ first: boolean }> {
    const { did = "", name } = kernel.use(peers).of(caller) as Peer;
    const first = await isFirstUse(tx, DIDCOMM, did, id);
    if (first && type === TYPES.basicMessage) {
      const text = parseInput(basicBody, body).content;
      const thread = { key: [DIDCOMM, did, name], title: `DIDComm: ${name}`, data: { didcomm: did } };
      await takeFromStranger(kernel, tx, caller, thread, { id, account: did, text });
    }
    return { first };
  }

  return defineAction({
    name: RECEIVE,
    group: "didcomm",
    description: "Take a verified DIDComm message from a peer, once. Only the node calls this.",
    actionType: "Store",
    effect: "record",
    unlisted: true,
    whilePaused: true,
    onlyVia: DIDCOMM,
    offeredTo: (caller) => kernel.use(peers).of(caller) !== undefined,
    input: z.object({ id: z.string(), type: z.string(), body: z.record(z.string(), z.unknown()) }),
    keepInput: ({ id, type }) => ({ id, type }),
    accounts: (_, caller) => [{ id: `${DIDCOMM}/${caller.name}`, budget: STRANGER_BUDGET }],
    run: (message, call) => call.commit((tx) => take(tx, call, message)),
  });
}

export const didcommActions = (kernel: Kernel, courier: () => Promise<Courier>) => [
  defineAction({
    name: "send_didcomm_message",
    group: "didcomm",
    description: "Send text to a peer's operator, signed and encrypted. It is tried until it arrives, for a day.",
    actionType: "Report",
    effect: "record",
    egress: true,
    input: z.object({ peer: peerField, text: z.string().min(1).max(LONGEST_TEXT) }),
    run({ peer: wanted, text }, call) {
      const peer = addressee(kernel.use(peers), wanted);
      const agent = call.caller.kind === "person" ? undefined : call.caller.name;
      const draft = { type: TYPES.basicMessage, body: { content: text } };
      return call.commit(async (tx) => ({ queued: await queue(kernel, tx, peer, draft, agent), peer: peer.name }));
    },
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "ping_didcomm",
    description: "Send a DIDComm trust ping to a peer, and check its signed answer.",
    effect: "act",
    egress: true,
    input: z.object({ peer: peerField }),
    async run({ peer: wanted }, call) {
      const [peer, sender] = [addressee(kernel.use(peers), wanted), await courier()];
      const ping = { id: randomUUID(), type: TYPES.ping, body: { response_requested: true } };
      const started = performance.now();
      const answer = await sender.send(peer, ping, call.cancellation.signal);
      if (answer?.type !== TYPES.pingResponse) {
        throw new AmbitError("bad_peer_reply", `${peer.name} took the ping but did not answer it.`, { status: 502 });
      }
      return { peer: peer.name, did: peer.did, milliseconds: Math.round(performance.now() - started) };
    },
  }),
];
