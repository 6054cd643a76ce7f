import { z } from "zod";
import type { Config } from "./load.ts";
import { defineSettings, stringList } from "./settings.ts";

export const serverSettings = defineSettings({
  server: z
    .strictObject({
      publicUrl: z
        .url({ protocol: /^https?$/ })
        .optional()
        .describe("The address that others reach the node at, behind a proxy."),
      allowedHosts: stringList.describe("Further host names that the node answers to."),
      allowedOrigins: stringList.describe("Other web origins whose pages may send requests."),
    })
    .prefault({}),
});

/** The node's address as others should write it, with no slash at the end. */
export function publicUrl({ config, url }: { readonly config: Config; readonly url: string }): string {
  return (config.read(serverSettings).server.publicUrl ?? url).replace(/\/$/, "");
}
