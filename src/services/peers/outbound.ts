/** Requests to peers. */
import type { KeyObject } from "node:crypto";
import { z } from "zod";
import type { Call } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { Taint } from "../../kernel/labels.ts";
import type { Reply, Outbound as Sending } from "../../platform/network/client.ts";
import { isObject, parseJson } from "../../protocols/json.ts";
import { signMessage } from "../../protocols/peer-signature.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import { network } from "../network/index.ts";
import { type Claims, TRAVELLING_LABELS } from "./inbound.ts";
import type { Peer } from "./peer.ts";
import { peerSettings } from "./settings.ts";

export interface Self {
  readonly did: string;
  readonly key: KeyObject;
}

export interface PeerRequest extends Omit<Sending, "operatorChosen" | "redirects"> {
  /** Whom the node calls for. Its roles and labels are asserted to the peer. */
  readonly caller?: Caller;
  readonly traceparent?: string;
  /** Verifiable credentials of that caller, for the peer's bridges. */
  readonly credentials?: readonly { readonly types: readonly string[]; readonly proof: unknown }[];
}

export interface PeerCall extends Pick<PeerRequest, "caller" | "credentials" | "signal" | "timeoutMs"> {
  /** The action that this is part of. It gives the caller and the cancellation, and takes the answer's labels. */
  readonly call?: Call;
}

const problemSchema = z.object({
  code: z.string().regex(/^[\w.-]{1,100}$/),
  detail: z.string(),
  approvalId: z.string().max(100).optional(),
  reason: z.string().max(100).optional(),
});

/** What an answer from this peer carries: `untrusted` below FullTrust, and the labels that the peer gave it. */
export function taintOf(peer: Peer, given: readonly string[] = []): Taint {
  const labels = [...given, ...(peer.trust === "FullTrust" ? [] : ["untrusted"])];
  return { labels: TRAVELLING_LABELS.filter((label) => labels.includes(label)), readers: [] };
}

/** The result in a reply of the actions API. A refusal is thrown as `peer_refused`, with the peer's code as `peerCode`. */
export function resultOf(name: string, { status, body }: Reply, jsonDepth: number): unknown {
  let answer: unknown;
  try {
    answer = parseJson(body.toString(), jsonDepth);
  } catch {
    answer = undefined;
  }
  if (status === 200 && isObject(answer) && "result" in answer) return answer.result;
  const problem = problemSchema.safeParse(answer).data;
  if (!problem) {
    throw new AmbitError("bad_peer_reply", `${name} answered ${status}, and not as an Ambit node.`, { status: 502 });
  }
  // The peer's code must not pass for this node's own: its 401 is not the caller's, nor is its approval.
  const details = {
    peerCode: problem.code,
    peerStatus: status,
    peerApproval: problem.approvalId,
    reason: problem.reason,
  };
  throw new AmbitError("peer_refused", `${name} answered: ${clip(problem.detail, 500)}`, { status: 502, details });
}

export class Outbound {
  /** The credentials to show for a caller, where a request names none. */
  credentialsOf: ((caller: Caller) => Promise<PeerRequest["credentials"]>) | undefined;
  readonly #kernel: Kernel;
  readonly #self: Self;

  constructor(kernel: Kernel, self: Self) {
    [this.#kernel, this.#self] = [kernel, self];
  }

  /** The bearer token that the configuration gives for this peer. */
  tokenOf({ name }: Peer): string | undefined {
    const { peers } = this.#kernel.config.read(peerSettings);
    const token = Object.hasOwn(peers, name) ? peers[name]?.token : undefined;
    return token && this.#kernel.secrets.hide(this.#kernel.secrets.expand(token));
  }

  /** A POST of JSON unless told otherwise. It carries the peer's token if there is one, and is signed if not. */
  async send(peer: Peer, target: string, request: PeerRequest = {}): Promise<Reply> {
    if (!peer.url) {
      const message = `${peer.name} has no address. The operator can give one: ambit federate trust ${peer.name} --url URL`;
      throw new AmbitError("peer_unreachable", message, { status: 502 });
    }
    const { body = "", method = request.body === undefined ? "GET" : "POST" } = request;
    const token = this.tokenOf(peer);
    const { caller, credentials = caller && (await this.credentialsOf?.(caller)) } = request;
    const proof = token
      ? { authorization: `Bearer ${token}` }
      : peer.did &&
        signMessage(
          { method, target, body, claims: claimsFor(peer.did, { caller, credentials }) },
          this.#self,
          this.#kernel.now(),
        );
    const traced = request.traceparent && { traceparent: request.traceparent };
    const headers = { "content-type": "application/json", ...traced, ...request.headers, ...proof };
    const { operatorChosen } = peer;
    return this.#kernel
      .use(network)
      .request(peer.url + target, { ...request, method, headers, operatorChosen, redirects: 0 });
  }

  async call(peer: Peer, action: string, input: unknown, { call, ...options }: PeerCall = {}): Promise<unknown> {
    const reply = await this.send(peer, `/api/actions/${encodeURIComponent(action)}`, {
      caller: call?.caller,
      traceparent: call?.traceparent,
      signal: call?.cancellation.signal,
      ...options,
      body: JSON.stringify(input ?? {}),
    });
    call?.holds(taintOf(peer, reply.headers["ambit-labels"]?.split(",")));
    return resultOf(peer.name, reply, this.#kernel.config.limits.jsonDepth);
  }
}

function claimsFor(to: string, { caller, credentials }: PeerRequest): string {
  const claims: Claims = {
    to,
    agent: caller?.did,
    // A child credential holds a role only if each of its ancestors does.
    roles: caller && [...caller.roles].filter((role) => caller.mayRead([role])),
    labels: caller && [...caller.taint.labels],
    credentials: credentials?.flatMap(({ types }) => types),
    proofs: credentials?.map(({ proof }) => proof),
  };
  return Buffer.from(JSON.stringify(claims)).toString("base64url");
}
