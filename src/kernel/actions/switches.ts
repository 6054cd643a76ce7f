import { z } from "zod";
import { defineAction } from "../action.ts";
import { nameSchema } from "../config/settings.ts";
import { type ControlState, EVERYONE, readControls } from "../controls.ts";
import type { Kernel } from "../feature.ts";
import { OPERATOR_RECORD } from "./common.ts";

const target = z.object({ agent: nameSchema.optional().describe("Without one, the whole node.") });

function killSwitch<const Name extends string>(kernel: Kernel, name: Name, state: ControlState, description: string) {
  return defineAction({
    ...OPERATOR_RECORD,
    name,
    description,
    input: target,
    run: ({ agent }, call) =>
      call.commit(async (tx) => {
        // A misspelt name must not look like a stopped agent. Peers and other outsiders are known by their credentials.
        if (
          agent &&
          !(await tx.db.selectFrom("credentials").select("id").where("agent", "=", agent).limit(1).executeTakeFirst())
        ) {
          kernel.identity.preview(agent);
        }
        await kernel.controls.set(tx, agent ?? EVERYONE, state);
        return { controls: await readControls(tx.db) };
      }),
  });
}

export const switchActions = (kernel: Kernel) => [
  killSwitch(kernel, "pause", "paused", "Refuse agents' new calls and launch no new work. What is running finishes."),
  killSwitch(kernel, "halt", "halted", "Cancel agents' running calls and work, and offer them nothing."),
  defineAction({
    ...OPERATOR_RECORD,
    name: "resume",
    description:
      "Lift an agent's pause or halt. Without an agent, lift the node's; if the node has none, lift every agent's.",
    input: target,
    run: ({ agent }, call) =>
      call.commit(async (tx) => {
        const set = Object.keys(await readControls(tx.db));
        if (agent && !set.includes(agent)) kernel.identity.preview(agent);
        for (const each of agent ? [agent] : set.includes(EVERYONE) ? [EVERYONE] : set)
          await kernel.controls.lift(tx, each);
        return { controls: await readControls(tx.db) };
      }),
  }),
];
