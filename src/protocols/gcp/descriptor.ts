/** What a node says of itself and of the knowledge that it exposes. A descriptor never holds content. */
import { type KeyObject, sign, verify } from "node:crypto";
import { z } from "zod";
import { didKeyOf, publicKeyOfDid } from "../did-key.ts";
import { canonicalJson } from "../jcs.ts";
import { isObject } from "../json.ts";
import { matchesTags, type TagFilter } from "./discovery.ts";
import { accessPolicySchema } from "./policy.ts";
import { KNOWLEDGE_TYPES, QUERY_MODES } from "./terms.ts";
import { CONTEXT_CONTRACT, type ContextQuery, type ContextResponse } from "./wire.ts";

const SCHEMES = ["none", "api-key", "bearer-token", "oauth2", "jwt", "signed-request", "mtls", "custom"] as const;

const object = z.record(z.string(), z.unknown());
const strings = z.array(z.string());

const exposedKnowledge = z.object({
  nodeId: z.string().min(1),
  kind: z.literal("knowledge"),
  knowledgeType: z.enum(KNOWLEDGE_TYPES),
  queryable: z.boolean(),
  queryContract: z.object({
    modes: z.array(z.enum(QUERY_MODES)).min(1),
    inputSchema: object.optional(),
    outputSchema: object.optional(),
    maxQueryLength: z.number().optional(),
    supportsFilters: z.boolean(),
    supportedFilters: strings,
    timeoutMs: z.number().optional(),
  }),
  access: accessPolicySchema,
  tags: strings,
  contentTypes: strings,
  metadata: object,
});

export const peerDescriptorSchema = z.object({
  version: z.literal(CONTEXT_CONTRACT),
  id: z.string().min(1),
  peerId: z.string().min(1),
  endpoint: z.string(),
  graphId: z.string().optional(),
  displayName: z.string().optional(),
  auth: z.object({
    schemes: z.array(z.enum(SCHEMES)).min(1),
    required: z.boolean(),
    acceptedRoles: strings.optional(),
    requiredCapabilities: strings.optional(),
    metadata: object,
  }),
  exposedKnowledge: z.array(exposedKnowledge),
  capabilities: strings,
  queryEndpoint: z.string().optional(),
  metadata: object,
});

export type ExposedKnowledge = z.output<typeof exposedKnowledge>;
export type PeerDescriptor = z.output<typeof peerDescriptorSchema>;
export type SignedDescriptor = PeerDescriptor & {
  readonly proof: { readonly did: string; readonly signature: string };
};

const signedBytes = (descriptor: unknown): Buffer =>
  Buffer.from(`gcp-peer-descriptor-v1\n${canonicalJson(descriptor)}`);

export function signDescriptor(descriptor: PeerDescriptor, key: KeyObject): SignedDescriptor {
  const signature = sign(null, signedBytes(descriptor), key).toString("base64url");
  return { ...descriptor, proof: { did: didKeyOf(key), signature } };
}

/** Gives the descriptor if it is well formed and signed by `did`, which the caller must already trust. */
export function verifyDescriptor(signed: unknown, did: string): PeerDescriptor | undefined {
  const { proof, ...descriptor } = isObject(signed) ? signed : { proof: undefined };
  const key = publicKeyOfDid(did);
  if (!key || !isObject(proof) || typeof proof.signature !== "string") return undefined;
  if (!verify(null, signedBytes(descriptor), key, Buffer.from(proof.signature, "base64url"))) return undefined;
  return peerDescriptorSchema.safeParse(descriptor).data;
}

export interface KnowledgeFilter extends TagFilter {
  readonly queryMode?: ContextQuery["mode"];
  /** A node that names no roles is open to this one too. */
  readonly roleId?: string;
  readonly knowledgeType?: ExposedKnowledge["knowledgeType"];
  readonly queryable?: boolean;
}

export function filterExposedKnowledge(
  exposed: readonly ExposedKnowledge[],
  filter: KnowledgeFilter = {},
): ExposedKnowledge[] {
  const { queryMode, roleId, knowledgeType, queryable } = filter;
  return exposed.filter(
    ({ access: { readableByRoles }, ...node }) =>
      matchesTags(node.tags, filter) &&
      (!queryMode || node.queryContract.modes.includes(queryMode)) &&
      (!roleId || readableByRoles.length === 0 || readableByRoles.includes(roleId)) &&
      (!knowledgeType || node.knowledgeType === knowledgeType) &&
      (queryable === undefined || node.queryable === queryable),
  );
}

/** The peers that have the capability and some knowledge that matches. */
export function discoverPeerContextSources(
  peers: readonly PeerDescriptor[],
  filter: KnowledgeFilter & { readonly capability?: string } = {},
): PeerDescriptor[] {
  return peers.filter(
    ({ capabilities, exposedKnowledge }) =>
      (!filter.capability || capabilities.includes(filter.capability)) &&
      filterExposedKnowledge(exposedKnowledge, filter).length > 0,
  );
}

export interface Resolver {
  /** Gives undefined for a node that is not local. */
  local?(query: ContextQuery): Promise<ContextResponse | undefined>;
  readonly peers: readonly PeerDescriptor[];
  remote(url: string, query: ContextQuery, peer: PeerDescriptor): Promise<ContextResponse>;
}

/** Tries the local node, then the peer that exposes the target. */
export async function resolveContextQuery(
  query: ContextQuery,
  { local, peers, remote }: Resolver,
): Promise<ContextResponse> {
  const { queryId, targetNodeId } = query;
  const here = await local?.(query);
  if (here) return here;
  const owner = peers.find(({ exposedKnowledge }) => exposedKnowledge.some(({ nodeId }) => nodeId === targetNodeId));
  if (owner) return remote(owner.queryEndpoint ?? owner.endpoint, query, owner);
  return { contractVersion: CONTEXT_CONTRACT, queryId, status: "not-found", sourceNodeId: targetNodeId, metadata: {} };
}
