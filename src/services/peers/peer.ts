import { hash } from "node:crypto";
import { z } from "zod";
import { budgetSchema } from "../../kernel/budget.ts";
import { stringList } from "../../kernel/config/settings.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { publicKeyOfDid } from "../../protocols/did-key.ts";

export const TRUST_LEVELS = ["FullTrust", "LimitedTrust", "VerifyAlways"] as const;
export type TrustLevel = (typeof TRUST_LEVELS)[number];

/** A peer's name is part of action names and of its principal's name, so it is plainer than other names. */
export const peerName = z
  .string()
  .regex(/^[A-Za-z\d][A-Za-z\d_.-]{0,47}$/, "A peer's name has up to 48 ASCII letters, digits and _ . -");

export const peerDid = z.string().refine((did) => publicKeyOfDid(did) !== undefined, "Not an Ed25519 did:key");

const bridge = z
  .strictObject({
    id: z.string().min(1).max(200).optional(),
    role: z.string().min(1).optional().describe("A role that the calling agent holds on the peer."),
    credential: z.string().min(1).optional().describe("The type of a verifiable credential that the peer issued."),
    roles: z.array(z.string().min(1)).min(1).describe("The roles that it stands for here."),
  })
  .refine(({ role, credential }) => (role === undefined) !== (credential === undefined), "Give a role or a credential");

/** What the operator decides about a peer. */
export const termsShape = {
  trust: z.enum(TRUST_LEVELS).default("VerifyAlways"),
  roles: stringList.describe("The roles that every request from the peer holds here."),
  bridges: z.array(bridge).max(50).default([]).describe("Further roles, by what the peer's calling agent holds there."),
  protocols: z
    .array(z.string().max(50))
    .max(10)
    .optional()
    .describe("The agreed federation protocols. HTTP by default."),
  budget: budgetSchema.optional().describe("For all that the peer does here."),
  expiresAt: z.union([z.iso.datetime({ offset: true }), z.iso.date()]).optional(),
};

export type PeerTerms = z.output<z.ZodObject<typeof termsShape>>;

/** What is stored when a peer is added. */
export interface NewPeer extends PeerTerms {
  readonly name: string;
  /** `config` if `ambit.yaml` lists it, `pairing`, or a feature's own word. */
  readonly origin: string;
  readonly url?: string;
  /** The operator gave the URL, so it may be private. One that the peer gave is checked like any other. */
  readonly operatorChosen?: boolean;
  /** The key that its requests are signed with. Absent for a peer that is reached by token or only by messages. */
  readonly did?: string;
  /** What it calls itself. */
  readonly displayName?: string;
  readonly trustDomain?: string;
  /** What features attached to the pairing, by the attachment's name. */
  readonly documents?: Readonly<Record<string, unknown>>;
}

export interface Peer extends NewPeer {
  /** The root of all that the peer does here. It holds the bridges' roles too, so nothing runs as it directly. */
  readonly root: string;
  /** The credential of kind `peer` that holds its `roles`. Run its work as this, or as a child of it. */
  readonly credential: string;
  readonly addedAt: number;
  readonly revoked?: { readonly at: number; readonly reason: string };
}

export type PeerStatus = "active" | "expired" | "revoked";

export function statusOf({ revoked, expiresAt }: Peer, now: number): PeerStatus {
  if (revoked) return "revoked";
  return expiresAt !== undefined && Date.parse(expiresAt) <= now ? "expired" : "active";
}

/** How the log, budgets and kill switches name a peer. */
export const principalName = (name: string): string => `peer:${name}`;

/** The name of the peer that a call comes from, through any number of child credentials. */
export function peerNameOf({ chain }: Caller): string | undefined {
  const root = chain.at(-1)?.principal;
  return root?.kind === "peer" ? root.name.replace(/^peer:/, "") : undefined;
}

/** 128 bits over both keys. The two operators see the same text, and compare it by another channel. */
export function fingerprintOf(...dids: [string, string]): string {
  return hash("sha256", dids.sort().join(" "))
    .slice(0, 32)
    .replace(/.{4}(?!$)/g, "$& ");
}

/** What a peer says about the agent that it calls for. */
export interface Assertions {
  readonly roles: readonly string[];
  /** The types of credentials that it says the agent holds. */
  readonly credentials: readonly string[];
  /** The types among them whose signatures this node has just checked. */
  readonly verified: readonly string[];
}

/**
 * The roles that a request holds. FullTrust takes the peer's word for roles and credentials, LimitedTrust for roles
 * alone, and VerifyAlways for nothing.
 */
export function rolesFor({ trust, roles, bridges }: PeerTerms, said: Assertions): string[] {
  const held = trust === "VerifyAlways" ? [] : said.roles;
  const types = trust === "FullTrust" ? [...said.credentials, ...said.verified] : said.verified;
  const crossed = bridges.filter(({ role, credential = "" }) =>
    role ? held.includes(role) : types.includes(credential),
  );
  return [...new Set([...roles, ...crossed.flatMap((each) => each.roles)])].sort();
}

/** Every role that the terms can give. */
export function allRoles({ roles, bridges }: Pick<PeerTerms, "roles" | "bridges">): string[] {
  return [...new Set([...roles, ...bridges.flatMap((each) => each.roles)])].sort();
}
