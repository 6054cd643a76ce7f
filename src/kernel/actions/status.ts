import { z } from "zod";
import { defineAction } from "../action.ts";
import { EVERYONE } from "../controls.ts";
import type { Finding, Kernel } from "../feature.ts";
import { OPERATOR_READ } from "./common.ts";

export const statusActions = (kernel: Kernel) => [
  defineAction({
    ...OPERATOR_READ,
    name: "node_status",
    description: "The node's name, address, configuration version and kill switches.",
    input: z.object({}),
    run: () => ({
      name: kernel.config.name,
      url: kernel.url,
      configFile: kernel.configFile,
      configVersion: kernel.config.version,
      store: kernel.store.dialect,
      controls: kernel.controls.all(),
    }),
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "doctor",
    description: "The health of each part of the node, and what to do about any that is not well.",
    input: z.object({}),
    async run() {
      const switches = Object.entries(kernel.controls.all()).map(([name, state]): Finding => {
        const [subject, command] =
          name === EVERYONE ? ["node", "ambit resume"] : [`agent ${name}`, `ambit resume ${name}`];
        return { subject, status: "warning", message: `${state}. Lift it with: ${command}` };
      });
      const findings = await Promise.all(kernel.parts.map((part) => part.health?.() ?? []));
      return [...switches, ...findings.flat()].map((finding) => ({
        ...finding,
        message: kernel.secrets.redact(finding.message),
      }));
    },
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "node_messages",
    description: "The node's own latest structured messages, oldest first.",
    input: z.object({}),
    run: () => kernel.recentMessages(),
  }),
];
