import type { Action, Signatures } from "../action.ts";
import type { Feature } from "../feature.ts";
import { accessActions } from "./access.ts";
import { agentActions } from "./agents.ts";
import { approvalActions } from "./approvals.ts";
import { auditActions } from "./audit.ts";
import type { configurationActions } from "./configuration.ts";
import { helperActions } from "./helpers.ts";
import { secretActions } from "./secrets.ts";
import { statusActions } from "./status.ts";
import { switchActions } from "./switches.ts";

const factories = [
  helperActions,
  approvalActions,
  accessActions,
  agentActions,
  secretActions,
  switchActions,
  statusActions,
  auditActions,
] as const;

declare module "../action.ts" {
  interface Actions extends Signatures<(typeof factories)[number] | typeof configurationActions> {}
}

/** The actions that every node has. */
export const kernelActions: Feature = {
  name: "kernel",
  create(kernel) {
    // Another replica learns the new value here, so that it can redact it.
    kernel.changes.on("secret", (name) => void (name && kernel.secrets.stored(name)));
    return { actions: factories.flatMap<Action>((factory) => factory(kernel)) };
  },
};
