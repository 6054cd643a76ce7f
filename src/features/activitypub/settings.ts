import { z } from "zod";
import { serverSettings } from "../../kernel/config/server.ts";
import { defineSettings } from "../../kernel/config/settings.ts";

const account = z.strictObject({
  username: z
    .string()
    .regex(/^\w([\w.-]{0,62}\w)?$/, "A username has ASCII letters, digits and _ . - and no @")
    .default("lab")
    .describe("The first part of the handle @USERNAME@HOST."),
  name: z.string().max(100).optional().describe("The name on the profile. The node's name by default."),
  summary: z.string().max(500).default("").describe("Plain text for the profile."),
  blocked: z
    .array(z.hostname().toLowerCase())
    .default([])
    .describe("Servers, with their subdomains, that are neither heard nor sent to."),
});
export type Account = z.output<typeof account>;

export const activityPubSettings = defineSettings(
  { activitypub: account.optional().describe("Gives the node a public account in the fediverse.") },
  {
    validate({ activitypub }, validation) {
      const { publicUrl } = validation.read(serverSettings).server;
      if (!activitypub || !publicUrl || new URL(publicUrl).pathname === "/") return;
      validation.problem(["activitypub"], "WebFinger needs a host's root, so server.publicUrl can have no path.");
    },
  },
);

export function isBlocked({ blocked }: Account, url: string): boolean {
  const host = new URL(url).hostname.replace(/\.$/, "");
  return blocked.some((each) => host === each || host.endsWith(`.${each}`));
}
