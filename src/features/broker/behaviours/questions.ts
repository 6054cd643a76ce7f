import { z } from "zod";
import { type Call, defineAction } from "../../../kernel/action.ts";
import type { Kernel } from "../../../kernel/feature.ts";
import type { DecisionHandler } from "../../../kernel/inbox/inbox.ts";
import type { Taint } from "../../../kernel/labels.ts";
import type { Tx } from "../../../kernel/log/committer.ts";
import { newId } from "../../../platform/ids.ts";
import type { JsonObject } from "../../../protocols/json.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { insertRecord, keepIn } from "../records.ts";
import { BROKER, content, text } from "./common.ts";

const KIND = "broker-question";

/** A person's decision becomes a record about the question. The reason that they give is the answer. */
export const questionDecisions: Readonly<Record<string, DecisionHandler>> = {
  [KIND](tx, { status, reason, decidedBy = "ambit" }, data) {
    const { ref, taint } = data as { ref: string; taint: Taint };
    return insertRecord(tx, {
      id: newId(),
      kind: "Answer",
      agent: decidedBy,
      taint,
      ref,
      content: { status, answer: reason },
    });
  },
};

/** Keeps a question, and puts it in the inbox. */
export async function askPerson(
  { inbox }: Kernel,
  tx: Tx,
  call: Call,
  question: { action: string; kind: string; content: JsonObject },
) {
  const { name: agent, run, taint, config } = call.caller;
  const open = tx.db.selectFrom("inbox").select("id").where("status", "=", "pending").where("expires_at", ">", tx.now);
  if ((await open.where("agent", "=", agent).execute()).length >= config.limits.pendingApprovals)
    throw new AmbitError("too_many_pending", "Too many of your requests wait for a person (limits.pendingApprovals).", {
      status: 429,
    });
  const reasons = [{ rule: "question", message: "Give your answer as the reason. Approving grants nothing." }];
  const item = {
    kind: KIND,
    key: `question:${call.id}`,
    agent,
    run,
    action: question.action,
    input: question.content,
    reasons,
  };
  const inboxId = await inbox.raise(tx, { ...item, data: { ref: call.id, taint } });
  return { ...(await keepIn(tx, call, question)), status: "pending", inboxId };
}

export function questionActions(kernel: Kernel) {
  const question = <const Name extends string>(name: Name, actionType: string, what: string) =>
    defineAction({
      ...BROKER,
      name,
      actionType,
      description: `Ask a person ${what}. The answer becomes a record about this one.`,
      input: z.object({
        query: text.max(20_000),
        context: content.optional(),
        urgency: z.enum(["low", "medium", "high"]).optional(),
      }),
      run: (asked, call) =>
        call.commit((tx) => askPerson(kernel, tx, call, { action: name, kind: actionType, content: asked })),
    });
  return [
    question("request_info", "RequestInfo", "for information"),
    question("request_clarification", "RequestClarification", "what a proposal means"),
    question("request_authorization", "RequestAuthorization", "whether to go ahead"),
  ];
}
