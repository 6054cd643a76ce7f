/** The messages of the Graph Context Protocol. */
import { z } from "zod";
import { isObject, type JsonObject } from "../json.ts";
import { createRole, requireId, SystemCapabilities, timestamp } from "./graph.ts";
import { createContext } from "./propagation.ts";
import { QUERY_MODES } from "./terms.ts";

export const CONTEXT_CONTRACT = "gcp-context-contract/v1";
export const DELEGATION_CONTRACT = "gcp-delegation-contract/v1";
const CREDENTIALS_KEY = "gcp.credentials";

const id = z.string().min(1).max(1000);
const object = z.record(z.string(), z.unknown());
const time = z.iso.datetime({ offset: true });

export const envelopeSchema = z.object({
  header: z.object({
    messageId: id,
    correlationId: id.optional(),
    source: id,
    target: id,
    type: id,
    priority: z.enum(["low", "normal", "high", "critical"]).default("normal"),
    timestamp: time,
    ttl: z.number().nonnegative().default(60),
    metadata: object,
  }),
  context: object,
  payload: z.unknown(),
  provenance: z.array(
    z.object({ nodeId: id, timestamp: time, action: z.enum(["received", "processed", "forwarded"]) }),
  ),
});

/** What a sender says of itself. It is never used for authorization. */
const requester = z.object({
  principalId: id,
  roles: z.array(z.string()),
  capabilities: z.array(z.string()),
  metadata: object,
});

export const contextQuerySchema = z.object({
  contractVersion: z.literal(CONTEXT_CONTRACT),
  queryId: id,
  requester,
  targetNodeId: id,
  mode: z.enum(QUERY_MODES),
  query: z.union([z.string(), object]),
  filters: object.optional(),
  metadata: object,
});

const answer = { sourceNodeId: id, error: z.string().optional(), provenance: object.optional(), metadata: object };

export const contextResponseSchema = z.object({
  contractVersion: z.literal(CONTEXT_CONTRACT),
  queryId: id,
  status: z.enum(["ok", "denied", "not-found", "invalid-query", "unavailable", "error"]),
  result: z.unknown().optional(),
  ...answer,
});

export const delegationRequestSchema = z.object({
  contractVersion: z.literal(DELEGATION_CONTRACT),
  delegationId: id,
  requester,
  targetNodeId: id,
  task: z.string().min(1),
  capabilityRequired: z.string(),
  metadata: object,
});

export const delegationResultSchema = z.object({
  contractVersion: z.literal(DELEGATION_CONTRACT),
  delegationId: id,
  status: z.enum(["completed", "denied", "not-found", "invalid-request", "error"]),
  result: z.string().optional(),
  ...answer,
});

export type Envelope = z.output<typeof envelopeSchema>;
export type Requester = z.output<typeof requester>;
export type ContextQuery = z.output<typeof contextQuerySchema>;
export type ContextResponse = z.output<typeof contextResponseSchema>;
export type DelegationRequest = z.output<typeof delegationRequestSchema>;
export type DelegationResult = z.output<typeof delegationResultSchema>;

export interface Credentials {
  /** `token` for a bearer token. */
  readonly type: string;
  readonly value: string;
  readonly metadata?: JsonObject;
}

export function createRequesterDescriptor(
  principalId: string,
  roles: string[] = [],
  capabilities: string[] = [],
  metadata: JsonObject = {},
): Requester {
  return { principalId: requireId(principalId), roles, capabilities, metadata };
}

export function createContextQuery(
  queryId: string,
  requester: Requester,
  targetNodeId: string,
  mode: ContextQuery["mode"],
  query: ContextQuery["query"],
  metadata: JsonObject = {},
  filters?: JsonObject,
): ContextQuery {
  const ids = { queryId: requireId(queryId), targetNodeId: requireId(targetNodeId) };
  return { contractVersion: CONTEXT_CONTRACT, ...ids, requester, mode, query, metadata, ...(filters && { filters }) };
}

export function createDelegationRequest(
  delegationId: string,
  requester: Requester,
  targetNodeId: string,
  task: string,
  metadata: JsonObject = {},
): DelegationRequest {
  const ids = { delegationId: requireId(delegationId), targetNodeId: requireId(targetNodeId) };
  const capabilityRequired = SystemCapabilities.DELEGATE_TASK;
  return { contractVersion: DELEGATION_CONTRACT, ...ids, requester, task, capabilityRequired, metadata };
}

/** The envelope that carries a query or a delegation. */
export function createEnvelope(
  payload: ContextQuery | DelegationRequest,
  credentials: Credentials = { type: "anonymous", value: "anonymous" },
  at = timestamp(),
): Envelope {
  const [type, key] =
    "queryId" in payload ? ["context-query", payload.queryId] : ["action-request", payload.delegationId];
  const { principalId: source, roles } = payload.requester;
  const role = createRole(roles[0] || "role:agent", "Requester", "");
  const metadata = { [CREDENTIALS_KEY]: credentials };
  return {
    header: {
      messageId: `msg:${key}`,
      source,
      target: payload.targetNodeId,
      type,
      priority: "normal",
      timestamp: at,
      ttl: 60,
      metadata,
    },
    context: { ...createContext(`ctx:${key}`, "graph:remote", source, role) },
    payload,
    provenance: [{ nodeId: source, timestamp: at, action: "received" }],
  };
}

export function createReply(
  request: Envelope,
  nodeId: string,
  payload: ContextResponse | DelegationResult,
  at: string,
): Envelope {
  const { status } = payload;
  const [type, key, metadata] =
    "queryId" in payload
      ? ["context-query-response", payload.queryId, { queryId: payload.queryId, status }]
      : ["action-response", payload.delegationId, { delegationId: payload.delegationId, status }];
  const { messageId: correlationId, source: target, priority } = request.header;
  return {
    header: {
      messageId: `msg:${key}:response`,
      correlationId,
      source: nodeId,
      target,
      type,
      priority,
      timestamp: at,
      ttl: 60,
      metadata,
    },
    context: request.context,
    payload,
    provenance: [{ nodeId, timestamp: at, action: "received" }],
  };
}

/** The static token that a message carries, if it carries one. */
export function tokenOf({ header: { metadata } }: Envelope): string | undefined {
  const given = metadata[CREDENTIALS_KEY] ?? metadata.auth;
  return isObject(given) && given.type === "token" && typeof given.value === "string" ? given.value : undefined;
}
