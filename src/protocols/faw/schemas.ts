/** The three documents of Federated Agent Web v0.2. Every object is closed. */
import { z } from "zod";
import { isObject, type JsonObject } from "../json.ts";
import { isTimestamp } from "./time.ts";

const closed = z.strictObject;
const pattern = (regex: RegExp): z.ZodString => z.string().regex(regex);
/** Lengths count code points. */
const text = (max: number): z.ZodString =>
  z
    .string()
    .min(1)
    .refine((value) => value.length <= max || (value.length <= 2 * max && [...value].length <= max), "Too long");
const count = (min = 0): z.ZodNumber => z.number().min(min).refine(Number.isInteger, "Not a whole number");
const distinct = (item: z.ZodString): z.ZodArray<z.ZodString> =>
  z.array(item).refine((items) => new Set(items).size === items.length, "Has a repeated item");
const anyObject = z.custom<JsonObject>(isObject, "Not an object");

export const nodeIdSchema = pattern(/^urn:faw:[a-z0-9][a-z0-9._-]{0,62}$/);
export const uuidSchema = pattern(/^[0-9a-f]{8}-[0-9a-f]{4}-[47][0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$/);
export const digestSchema = pattern(/^sha256:[0-9a-f]{64}$/);
export const timestampSchema = z.string().refine(isTimestamp, "Not a real UTC time such as 2026-01-31T12:00:00Z");
/** Written without a repeated group, which would overflow the stack on a very long name. */
export const capabilitySchema = z
  .string()
  .regex(/^(?!.*[._-](?:[._-]|$))[a-z][a-z0-9._-]*$/, "Use lowercase letters and digits, joined by single . _ or -");
export const signatureSchema = pattern(/^[\w-]{86}$/);
const money = pattern(/^(0|[1-9]\d*)(\.\d+)?$/);
const mediaType = pattern(/^[a-z0-9]+\/[a-z0-9.+-]+$/);
const code = pattern(/^[A-Za-z0-9][\w.:-]{0,127}$/);
const location = text(512);

const envelope = <Kind extends string, Body extends z.ZodType>(kind: Kind, body: Body) =>
  closed({
    kind: z.literal(kind),
    spec_version: z.literal("0.2"),
    id: uuidSchema,
    issued_at: timestampSchema,
    issuer: closed({ node_id: nodeIdSchema, kid: digestSchema }),
    body,
    signature: closed({ alg: z.literal("Ed25519"), value: signatureSchema }),
  });

const key = closed({
  kid: digestSchema,
  alg: z.literal("Ed25519"),
  public_key: pattern(/^[\w-]{43}$/),
  status: z.enum(["active", "retired", "revoked"]),
  valid_from: timestampSchema,
  valid_until: timestampSchema.optional(),
  revoked_at: timestampSchema.optional(),
  replaces: digestSchema.optional(),
});

const manifestBody = closed({
  node_id: nodeIdSchema,
  display_name: text(128),
  manifest_sequence: count(1),
  previous_manifest_digest: digestSchema.nullable(),
  manifest_freshness_window_seconds: count(1),
  capabilities: distinct(capabilitySchema),
  endpoints: z.array(closed({ type: capabilitySchema, address: location })),
  keys: z.array(key).min(1),
  authorization_policy: closed({ default_deny: z.boolean(), required_grants: distinct(capabilitySchema) }),
  cost_class: closed({ tier: z.enum(["free", "low", "standard", "premium"]) }),
  rate_limits: closed({
    max_concurrent: count(),
    requests_per_minute: count(),
    max_wall_seconds: count(),
    max_output_bytes: count(),
  }).partial(),
  status: z.enum(["active", "paused", "retired"]),
});

export const refsSchema = z.array(closed({ digest: digestSchema, location })).min(1);
const paths = z.array(text(1024));

const delegationBody = closed({
  task_id: uuidSchema,
  attempt_id: uuidSchema,
  issuer_node_id: nodeIdSchema,
  target_node_id: nodeIdSchema.optional(),
  capability_target: closed({ capability: capabilitySchema }).optional(),
  capability: capabilitySchema,
  input: z.discriminatedUnion("kind", [
    closed({ kind: z.literal("inline"), data: anyObject, refs: refsSchema.optional() }),
    closed({ kind: z.literal("refs"), refs: refsSchema, data: anyObject.optional() }),
  ]),
  authority: closed({
    actions: distinct(capabilitySchema).min(1),
    expiry: timestampSchema,
    filesystem_scope: closed({ read_paths: paths, write_paths: paths }).partial().optional(),
    network_scope: closed({ allow_hosts: z.array(text(255)), allow_ports: z.array(count().max(65535)) })
      .partial()
      .optional(),
    external_effect_scope: closed({ allowed_effects: z.array(text(128)).min(1).optional() }).optional(),
  }),
  budget: closed({
    max_wall_seconds: count(),
    max_tokens: count(),
    max_cost_usd: money,
    max_output_bytes: count(),
  }).partial(),
  deadline: timestampSchema,
  expires_at: timestampSchema,
  expected_output: closed({
    kind: text(64),
    media_type: mediaType,
    schema: anyObject.nullish(),
    required_artifacts: z.array(text(128)).optional(),
    expects_repository_mutation: z.boolean().optional(),
  }),
}).refine(
  (body) => (body.target_node_id === undefined) !== (body.capability_target === undefined),
  "Give exactly one of target_node_id and capability_target",
);

const receiptBody = closed({
  receipt_id: uuidSchema,
  task_id: uuidSchema,
  attempt_id: uuidSchema,
  delegation_digest: digestSchema,
  executor_node_id: nodeIdSchema,
  status: z.enum(["succeeded", "failed", "rejected", "timed_out"]),
  started_at: timestampSchema.optional(),
  finished_at: timestampSchema,
  artifacts: z.array(closed({ name: text(128), media_type: mediaType, digest: digestSchema, size: count(), location })),
  usage: closed({ wall_seconds: z.number().min(0), tokens: count(), cost_usd: money, output_bytes: count() }).partial(),
  failure: closed({ code, message: text(2048) }).optional(),
  evidence: z.array(closed({ type: code, digest: digestSchema, location })).optional(),
});

export const SCHEMAS = {
  "faw-node-manifest": envelope("faw-node-manifest", manifestBody),
  "faw-delegation": envelope("faw-delegation", delegationBody),
  "faw-receipt": envelope("faw-receipt", receiptBody),
};

export type Kind = keyof typeof SCHEMAS;
export type DocumentOf<K extends Kind> = z.output<(typeof SCHEMAS)[K]>;
export type Manifest = DocumentOf<"faw-node-manifest">;
export type Delegation = DocumentOf<"faw-delegation">;
export type Receipt = DocumentOf<"faw-receipt">;
export type KeyEntry = z.output<typeof key>;
export type Ending = Omit<
  Receipt["body"],
  "receipt_id" | "task_id" | "attempt_id" | "delegation_digest" | "executor_node_id" | "finished_at"
>;
