/** What the social feature stores. */
import { z } from "zod";
import { plainText } from "../../kernel/actions/common.ts";
import type { Migrations } from "../../platform/store/migrate.ts";
import type { Card } from "../../services/peers/card.ts";
import { Records } from "../../services/records/index.ts";

export const profileShape = {
  displayName: plainText(200).min(1),
  bio: plainText(2000),
  avatar: z.union([z.url({ protocol: /^https?$/ }).max(2000), z.literal("")]),
  visibility: z.enum(["public", "connections", "close", "private"]),
  acceptsRequests: z.boolean().describe("Whether strangers may ask to connect. By default, if the profile is public."),
};
export type Profile = Partial<z.output<z.ZodObject<typeof profileShape>>> & { readonly joinedAt?: string };

export const permissions = z.array(plainText(64).min(1)).max(50);
export const grantedPermissions = permissions.describe("The roles that the other node holds here. None by default.");
export const STATES = ["requested", "accepted", "rejected", "blocked", "muted", "removed"] as const;

/** Stored under the other node's DID. */
export interface Connection {
  readonly id: string;
  readonly brokerId: string;
  readonly name: string;
  readonly direction: "incoming" | "outgoing";
  readonly state: (typeof STATES)[number];
  readonly endpoint: string;
  /** This node's operator gave the endpoint, so it may be private. */
  readonly operatorChosen?: boolean;
  readonly message?: string;
  readonly requestedPermissions?: readonly string[];
  /** While this node's request waits: the roles that the other will get. */
  readonly offered?: readonly string[];
  /** While the other's request waits. */
  readonly card?: Card;
  readonly close?: boolean;
  readonly createdAt: string;
  readonly expiresAt?: string;
  /** When the other node wrote the last letter that changed this. An older one is ignored. */
  readonly heardAt?: number;
}

/** Stored under the hash of its token. */
export interface Invite {
  readonly id: string;
  readonly sealedCode: string;
  readonly createdBy: string;
  readonly maxUses: number;
  readonly usedBy: readonly string[];
  readonly grantedPermissions: readonly string[];
  readonly expiresAt: string;
}

/** From the lowest. */
export const GROUP_ROLES = ["none", "guest", "member", "moderator", "admin", "owner"] as const;
export type GroupRole = (typeof GROUP_ROLES)[number];

export interface Group {
  readonly id: string;
  readonly name: string;
  readonly description: string;
  readonly isPublic: boolean;
  readonly ownerBrokerId: string;
  readonly members: readonly { readonly brokerId: string; readonly role: GroupRole; readonly joinedAt: string }[];
}

/** The topic that every change of these is announced under. */
const TOPIC = "social";

export const stored = {
  /** The one profile has the empty id. */
  profile: new Records<Profile>("profile", TOPIC),
  connections: new Records<Connection>("connection", TOPIC),
  invites: new Records<Invite>("invite", TOPIC),
  groups: new Records<Group>("group", TOPIC),
};

declare module "../../platform/store/store.ts" {
  interface Tables {
    social_notifications: { seq: number; id: string; read: number; notification: string };
  }
}

export const socialMigrations: Migrations = {
  async "social-1"({ table, index }) {
    await table("social_notifications", { seq: "serial", id: "text", read: "bigint", notification: "text" });
    await index("social_notifications", ["id"], { unique: true });
  },
};

export const iso = (time: number): string => new Date(time).toISOString();
