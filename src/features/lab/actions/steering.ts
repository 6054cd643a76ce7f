/** Chat, notes and reversible controls. An assistant may be granted these; none of them approves anything. */
import { z } from "zod";
import { type Call, defineAction } from "../../../kernel/action.ts";
import { idSchema, plainText } from "../../../kernel/actions/common.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { LAB } from "../journal.ts";
import type { Lab } from "../lab.ts";
import { seamProposer } from "../revisions.ts";
import { MAX_SEAM_CHARACTERS } from "../seams.ts";
import { CEILING_USD } from "../settings.ts";
import { labState, nextUtcDay, spending, syncCap } from "../standing.ts";
import { actorOf, chat, setPaused } from "../steering.ts";
import { View } from "./view.ts";

const STEER = { group: LAB, actionType: "ModifyState", effect: "record" } as const;
const words = plainText(100_000).refine((text) => text.trim() !== "", "Say something");

export function steeringActions(lab: Lab) {
  const { kernel, journal } = lab;
  const send = (call: Call, id: string, message: string) =>
    call.commit(async (tx) => {
      const branch = await (await View.of(lab, call, tx.db)).writable(id, "branch");
      return chat(lab, tx, call.caller, branch, message);
    });
  const pause = (call: Call, paused: boolean) =>
    call.commit((tx) => setPaused(lab, tx, paused, call.caller).then(() => ({ paused })));
  return [
    defineAction({
      ...STEER,
      name: "send_chat",
      description:
        "Say something in a branch's thread. It is acknowledged once stored, and the reply follows in get_branch. " +
        "Only a message that starts with a command acts: /activate /deactivate /archive /note /draft /recrawl /fix " +
        "/fork /propose /pause /resume.",
      input: z.object({ branch_id: idSchema, message: words }),
      run: ({ branch_id, message }, call) => send(call, branch_id, message),
    }),
    defineAction({
      ...STEER,
      name: "annotate_branch",
      description: "Add a note to a branch, in any state. It directs the branch's next task and draft.",
      input: z.object({ branch_id: idSchema, note: words }),
      run: ({ branch_id, note }, call) => send(call, branch_id, `/note ${note}`),
    }),
    defineAction({
      ...STEER,
      name: "annotate_decision",
      description: "Add a note for the operator to a pending decision of the lab. It decides nothing.",
      input: z.object({ decision_id: idSchema, note: words.max(4000) }),
      run: ({ decision_id, note }, call) =>
        call.commit(async (tx) => {
          const decision = await (await View.of(lab, call, tx.db)).writable(decision_id, "decision");
          if (decision.status !== "pending") throw new AmbitError("conflict", `The decision is ${decision.status}.`);
          const by = actorOf(call.caller);
          const notes = [...decision.notes, { by, text: note }];
          return journal.change(tx, decision, { notes }, `Annotated the request to ${decision.title}`, by);
        }),
    }),
    defineAction({
      ...STEER,
      name: "set_budget",
      description: "Override the lab's daily cap. Only a person can set it above the configured one.",
      input: z.object({ amount_usd: z.number().min(0).max(CEILING_USD), today_only: z.boolean().default(false) }),
      run: ({ amount_usd: usd, today_only }, call) =>
        call.commit(async (tx) => {
          const state = await labState(tx.db);
          const usual = (await lab.seams(tx.db)).setting("usdPerDay");
          if (usd > usual && call.caller.kind !== "person")
            throw new AmbitError("forbidden", `Only the operator can raise the cap above $${usual}.`);
          const override = usd === usual ? null : { usd, until: today_only ? nextUtcDay(tx.now) : undefined };
          const summary = `The cap is $${usd}${today_only ? " for today" : ""}.`;
          await journal.change(tx, state, { override }, summary, actorOf(call.caller));
          await syncCap(tx, kernel);
          return spending(tx.db, kernel);
        }),
    }),
    defineAction({
      ...STEER,
      name: "pause_lab",
      description: "Pause the lab. Its work waits, and it still answers chat.",
      input: z.object({}),
      run: (_, call) => pause(call, true),
    }),
    defineAction({
      ...STEER,
      name: "resume_lab",
      description: "Let the lab carry on.",
      input: z.object({}),
      run: (_, call) => pause(call, false),
    }),
    defineAction({
      ...STEER,
      name: "propose_lab_seam",
      unlisted: true,
      description: "Put an exact new text for a prompt, the charter or a setting in the inbox.",
      input: z.object({ name: idSchema, text: plainText(MAX_SEAM_CHARACTERS) }),
      async run({ name, text }, call) {
        (await View.of(lab, call)).requireNoLeak();
        const proposeSeam = await seamProposer(lab);
        return call.commit((tx) => proposeSeam(tx, { name, content: text }, actorOf(call.caller)));
      },
    }),
  ];
}
