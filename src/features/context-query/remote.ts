/** Queries to peers. Loaded on the first one. */
import type { Call } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { newId } from "../../platform/ids.ts";
import { filterExposedKnowledge, peerDescriptorSchema, verifyDescriptor } from "../../protocols/gcp/descriptor.ts";
import * as gcp from "../../protocols/gcp/wire.ts";
import { isObject, type JsonObject, parseJson } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import { type Peer, peers, taintOf } from "../../services/peers/index.ts";
import { nodeIdOf } from "./knowledge.ts";

export interface Question {
  readonly question: gcp.ContextQuery["query"];
  readonly mode: gcp.ContextQuery["mode"];
  readonly filters?: JsonObject;
}

export interface PeerAnswer extends Pick<gcp.ContextResponse, "status" | "result" | "error"> {
  readonly peer: string;
  readonly targetNodeId?: string;
}

/** The most knowledge nodes of one peer that a question with no target goes to. */
const MAX_NODES = 16;

const badReply = (peer: Peer): AmbitError =>
  new AmbitError("bad_peer_reply", `${peer.name} did not answer in GCP.`, { status: 502 });

async function exchange(kernel: Kernel, call: Call, peer: Peer, message?: gcp.Envelope): Promise<unknown> {
  const request = {
    body: message && JSON.stringify(message),
    caller: call.caller,
    traceparent: call.traceparent,
    signal: call.cancellation.signal,
  };
  const { status, body } = await kernel.use(peers).send(peer.name, "/api/gcp", request);
  if (status === 401)
    throw new AmbitError("peer_refused", `${peer.name} does not accept this node's credentials.`, { status: 502 });
  if (status !== 200) throw badReply(peer);
  return parseJson(body.toString(), kernel.config.limits.jsonDepth);
}

export async function askPeer(
  kernel: Kernel,
  call: Call,
  peer: Peer,
  targetNodeId: string,
  asked: Question,
): Promise<PeerAnswer> {
  const requester = gcp.createRequesterDescriptor(nodeIdOf(kernel.config));
  const query = gcp.createContextQuery(newId(), requester, targetNodeId, asked.mode, asked.question, {}, asked.filters);
  // Other servers read credentials from the message alone.
  const token = kernel.use(peers).tokenOf(peer);
  const message = gcp.createEnvelope(
    query,
    token ? { type: "token", value: token } : undefined,
    new Date(kernel.now()).toISOString(),
  );
  const reply = await exchange(kernel, call, peer, message);
  const response = gcp.contextResponseSchema.safeParse(isObject(reply) && reply.payload).data;
  if (!response) throw badReply(peer);
  const { status, result, error, metadata } = response;
  call.holds(taintOf(peer, Array.isArray(metadata.labels) ? metadata.labels : []));
  return { peer: peer.name, targetNodeId, status, result, error: error && clip(error, 500) };
}

/** Asks the target, or every node that the peer's descriptor offers. A peer that fails costs no other its answer. */
export async function askEverywhere(
  kernel: Kernel,
  call: Call,
  peer: Peer,
  target: string | undefined,
  asked: Question,
): Promise<PeerAnswer[]> {
  try {
    if (target) return [await askPeer(kernel, call, peer, target, asked)];
    const signed = await exchange(kernel, call, peer);
    const descriptor = peer.did ? verifyDescriptor(signed, peer.did) : peerDescriptorSchema.safeParse(signed).data;
    if (!descriptor) throw badReply(peer);
    const nodes = filterExposedKnowledge(descriptor.exposedKnowledge, { queryable: true, queryMode: asked.mode });
    const answers = await Promise.all(
      nodes.slice(0, MAX_NODES).map(({ nodeId }) => askPeer(kernel, call, peer, nodeId, asked)),
    );
    const skipped = nodes.slice(MAX_NODES).map(
      ({ nodeId }): PeerAnswer => ({
        peer: peer.name,
        targetNodeId: nodeId,
        status: "unavailable",
        error: "Not asked. Name it as targetNodeId.",
      }),
    );
    return [...answers, ...skipped];
  } catch (error) {
    if (!(error instanceof AmbitError)) throw error;
    return [{ peer: peer.name, targetNodeId: target, status: "unavailable", error: error.message }];
  }
}
