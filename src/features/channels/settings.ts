import { z } from "zod";
import { defineSettings, secureUrl } from "../../kernel/config/settings.ts";

const LOOPBACK = /^(127\.0\.0\.1|localhost)$/;

const secret = (what: string): z.ZodString => z.string().min(1).describe(`${what} Write it as \${NAME}.`);
const approvals = z.boolean().default(true).describe("Send each new inbox item here.");

const mailServer = (port: number) =>
  z
    .strictObject({
      host: z.string().min(1),
      port: z.int().min(1).max(65_535).default(port),
      tls: z
        .enum(["implicit", "starttls", "none"])
        .optional()
        .describe("By default implicit on ports 465 and 993, and starttls on others."),
    })
    .refine(({ host, tls }) => tls !== "none" || LOOPBACK.test(host), "tls: none is only for a server on this machine");

const channel = z.discriminatedUnion("type", [
  z.strictObject({
    type: z.literal("slack"),
    botToken: secret("The bot token, xoxb-…."),
    appToken: secret("The app-level token, xapp-…."),
    apiUrl: secureUrl.default("https://slack.com/api/"),
    approvals,
  }),
  z.strictObject({
    type: z.literal("discord"),
    token: secret("The bot's token."),
    apiUrl: secureUrl.default("https://discord.com/api"),
    approvals,
  }),
  z.strictObject({
    type: z.literal("matrix"),
    homeserver: secureUrl,
    token: secret("The access token of the node's own account."),
    approvals,
  }),
  z.strictObject({
    type: z.literal("email"),
    address: z.email().toLowerCase().describe("The node's own mailbox."),
    user: z.string().min(1).optional().describe("The login, if it is not the address."),
    password: secret("The mailbox's password."),
    imap: mailServer(993),
    smtp: mailServer(465),
    approvals,
  }),
  z.strictObject({
    type: z.literal("webhook"),
    url: secureUrl,
    secret: secret("The signing key: whsec_, then base64."),
    approvals,
  }),
]);

export type Channel = z.output<typeof channel>;
export type ChannelOf<Type extends Channel["type"]> = Extract<Channel, { type: Type }>;

export const channelId = z
  .string()
  .regex(/^[a-z][\w-]{0,39}$/i, "A channel's name has up to 40 letters, digits, _ and -, and starts with a letter");

export const channelSettings = defineSettings({
  channels: z.record(channelId, channel).default({}).describe("Where people can talk to the node, by name."),
});
