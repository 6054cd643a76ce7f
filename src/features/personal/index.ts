/** The personal broker: conversations with an assistant, and its owner's contacts, presence, routines and tools. */
import type { Signatures } from "../../kernel/action.ts";
import type { Feature, Kernel } from "../../kernel/feature.ts";
import { Assistant } from "./assistant.ts";
import { contactActions } from "./contacts.ts";
import { conversationActions } from "./conversations.ts";
import { ownerActions } from "./owner.ts";
import { brokerRoutes } from "./routes.ts";
import { Routines, routineActions } from "./routines.ts";
import { personalSettings } from "./settings.ts";
import { decideTool, provideTools, TOOL_ITEM, toolActions } from "./tools.ts";

const personalActions = (kernel: Kernel, routines: Routines) => [
  ...ownerActions(kernel),
  ...conversationActions(kernel, new Assistant(kernel)),
  ...contactActions(kernel),
  ...routineActions(kernel, routines),
  ...toolActions(kernel),
];

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof personalActions> {}
}

export const personal: Feature = {
  name: "personal",
  settings: personalSettings,
  create(kernel) {
    const [routines, loadTools] = [new Routines(kernel), provideTools(kernel)];
    return {
      actions: personalActions(kernel, routines),
      decisions: { [TOOL_ITEM]: decideTool },
      routes: (app) => brokerRoutes(kernel, app),
      async start() {
        await loadTools();
        await routines.replan();
      },
      reconfigure: () => routines.replan(),
    };
  },
};
