import { z } from "zod";
import { MEGABYTE } from "../../kernel/config/core.ts";
import { defineSettings, stringList } from "../../kernel/config/settings.ts";
import type { Feature } from "../../kernel/feature.ts";
import { GuardedClient } from "../../platform/network/client.ts";

export const networkSettings = defineSettings(
  {
    network: z
      .strictObject({
        allow: stringList.describe("Private hosts, addresses and ranges that agents, peers and pages may lead to."),
        timeoutSeconds: z.number().positive().max(3600).default(30).describe("For one outbound request."),
      })
      .prefault({}),
  },
  {
    async validate({ network: { allow } }, validation) {
      for (const [at, entry] of allow.entries()) {
        const { parseAllowance } = await import("../../platform/network/addresses.ts");
        if (parseAllowance(entry)) continue;
        const message = `"${entry}" is not a host, address or range. Write wiki.corp, 127.0.0.1:8080 or 10.0.0.0/8.`;
        validation.problem(["network", "allow", at], message);
      }
    },
  },
);

/** The node's guarded outbound client, under the configuration in force. */
export const network: Feature<GuardedClient> = {
  name: "network",
  settings: networkSettings,
  create(kernel) {
    const api = new GuardedClient(() => {
      const { allow, timeoutSeconds } = kernel.config.read(networkSettings).network;
      return { allow, timeoutMs: timeoutSeconds * 1000, maxBytes: kernel.config.limits.messageMegabytes * MEGABYTE };
    });
    return { api, stop: () => api.close() };
  },
};
