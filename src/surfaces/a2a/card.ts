import { publicUrl } from "../../kernel/config/server.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { JsonObject } from "../../protocols/json.ts";

export const A2A_PATH = "/a2a/jsonrpc";

/** The catalog as an agent card: one skill for each action that this caller is offered. A stranger sees none. */
export function agentCard(kernel: Kernel, caller: Caller | undefined): JsonObject {
  const offered = caller && caller.kind !== "anonymous" ? kernel.gate.offeredTo(caller) : [];
  const url = publicUrl(kernel) + A2A_PATH;
  return {
    name: kernel.config.name,
    description: 'An Ambit node. Send a data part {"action": SKILL, "input": {...}}, or text to search its sources.',
    version: String(kernel.config.version),
    supportedInterfaces: ["1.0", "0.3"].map((protocolVersion) => ({
      url,
      protocolBinding: "JSONRPC",
      protocolVersion,
    })),
    capabilities: { streaming: true, pushNotifications: false, extendedAgentCard: true },
    securitySchemes: { bearer: { httpAuthSecurityScheme: { scheme: "Bearer" } } },
    securityRequirements: [{ schemes: { bearer: { list: [] } } }],
    defaultInputModes: ["application/json", "text/plain"],
    defaultOutputModes: ["application/json"],
    skills: offered.map(({ name, description, group, effect }) => ({
      id: name,
      name,
      description,
      tags: [group, effect],
    })),
  };
}
