import { z } from "zod";
import { type Call, defineAction } from "../../../kernel/action.ts";
import type { Kernel } from "../../../kernel/feature.ts";
import type { Caller } from "../../../kernel/identity/caller.ts";
import { loadChain } from "../../../kernel/identity/credentials.ts";
import { matchesAction, matchesGlob } from "../../../kernel/identity/rules.ts";
import type { InboxItem } from "../../../kernel/inbox/inbox.ts";
import { CLEAN, LABEL_RULE, type Taint } from "../../../kernel/labels.ts";
import type { Tx } from "../../../kernel/log/committer.ts";
import type { Db } from "../../../platform/store/store.ts";
import type { JsonObject } from "../../../protocols/json.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { findRecord, keepIn, type RecordRow, shown, storable, taintOf } from "../records.ts";
import { settingsOf } from "../settings.ts";
import { BROKER, content, instant, reference, text } from "./common.ts";
import { askPerson } from "./questions.ts";

const PLANS = ["EmitPlan", "RevisePlan"];
const VERDICTS = ["Approve", "Deny", "RequestModification"];
const proposalRef = reference.describe("The id of a plan, or of a held call that is routed to you.");
const reason = text.max(4000);

const namesIn = (chain: Caller["chain"]): string[] =>
  chain.flatMap(({ principal }) => (principal && principal.kind !== "person" ? principal.name : []));

/**
 * What a held call holds, if this agent may decide it: the configuration routes every one of its asks to the agent,
 * none comes from a label, and no agent is in the ancestry of both.
 */
async function routed({ catalog }: Kernel, db: Db, caller: Caller, item: InboxItem): Promise<Taint | undefined> {
  const { arbiters } = settingsOf(caller.config);
  const route = caller.kind === "agent" && Object.hasOwn(arbiters, caller.name) ? arbiters[caller.name] : undefined;
  const action = catalog.get(item.action);
  if (!route || !action || item.kind !== "call" || item.status !== "pending") return undefined;
  const answers = (rule: string): boolean =>
    !rule.startsWith(LABEL_RULE) && route.rules.some((pattern) => matchesGlob(pattern, rule));
  if (
    !route.actions.some((pattern) => matchesAction(pattern, action)) ||
    !item.reasons.every(({ rule }) => answers(rule))
  )
    return undefined;
  const chain = await loadChain(db, item.run);
  const taint = chain[0]?.taint ?? CLEAN;
  const related = namesIn(chain).some((name) => namesIn(caller.chain).includes(name));
  return !related && caller.maySee(taint) ? taint : undefined;
}

async function checkUndecided(db: Db, caller: Caller, plan: RecordRow): Promise<void> {
  if (namesIn(caller.chain).includes(plan.agent))
    throw new AmbitError("forbidden", "You cannot rule on your own plan.");
  const earlier = await db
    .selectFrom("broker_records")
    .select("kind")
    .where("ref", "=", plan.id)
    .where("kind", "in", VERDICTS)
    .executeTakeFirst();
  if (earlier) throw new AmbitError("conflict", `This plan already has a verdict: ${earlier.kind}.`);
}

async function proposalOf(
  kernel: Kernel,
  db: Db,
  call: Call,
  ref: string,
): Promise<{ plan: RecordRow } | { held: InboxItem }> {
  const plan = await findRecord(db, call, ref);
  if (plan && PLANS.includes(plan.kind)) {
    await checkUndecided(db, call.caller, plan);
    return { plan };
  }
  const held = await kernel.inbox.get(storable(ref), db);
  if (held && (await routed(kernel, db, call.caller, held))) return { held };
  throw new AmbitError("not_found", "No such proposal waits for you. See list_proposals.");
}

/** The check and the verdict share a step, so of two that race one is refused. */
async function rule(
  kernel: Kernel,
  tx: Tx,
  call: Call,
  kind: string,
  verdict: JsonObject & { proposalRef: string },
  said: string,
) {
  const proposal = await proposalOf(kernel, tx.db, call, verdict.proposalRef);
  if ("plan" in proposal)
    return keepIn(tx, call, { kind, content: verdict, ref: proposal.plan.id, from: [proposal.plan] });
  if (verdict.conditions || verdict.expiresAt)
    throw new AmbitError(
      "invalid_input",
      "A held call runs as it is, so its approval can have no conditions or expiry.",
    );
  // The reason goes to the held agent, which may not be cleared for what this run has read.
  const told = call.caller.taint.labels.length > 0 ? undefined : said;
  await kernel.inbox.decide(tx, proposal.held.id, kind === "Approve" ? "approved" : "denied", call.caller.name, told);
  call.annotate({ item: proposal.held.id });
  return keepIn(tx, call, { kind, content: verdict, ref: proposal.held.id });
}

async function waitingFor(kernel: Kernel, call: Call) {
  const { db } = kernel.store;
  const calls = [];
  for (const item of await kernel.inbox.pending()) {
    const taint = await routed(kernel, db, call.caller, item);
    if (!taint) continue;
    call.holds(taint);
    const { id, agent, action, input, reasons, expiresAt } = item;
    calls.push({ id, agent, action, input, reasons, expiresAt });
  }
  const decided = db
    .selectFrom("broker_records")
    .select("ref")
    .where("ref", "is not", null)
    .where("kind", "in", VERDICTS);
  const plans = await db
    .selectFrom("broker_records")
    .selectAll()
    .where("kind", "in", PLANS)
    .where("agent", "!=", call.caller.name)
    .where("id", "not in", decided)
    .orderBy("id", "desc")
    .limit(100)
    .execute();
  return { calls, plans: plans.filter((plan) => call.caller.maySee(taintOf(plan))).map((plan) => shown(call, plan)) };
}

export const verdictActions = (kernel: Kernel) => [
  defineAction({
    ...BROKER,
    name: "list_proposals",
    actionType: "Observe",
    effect: "read",
    description: "The held calls that are routed to you, and the latest plans that have no verdict.",
    input: z.object({}),
    run: (_, call) => waitingFor(kernel, call),
  }),
  defineAction({
    ...BROKER,
    name: "approve_proposal",
    actionType: "Approve",
    description: "Approve a plan, or a held call that is routed to you.",
    input: z.object({ proposalRef, rationale: reason, conditions: content.optional(), expiresAt: instant.optional() }),
    run: (verdict, call) => call.commit((tx) => rule(kernel, tx, call, "Approve", verdict, verdict.rationale)),
  }),
  defineAction({
    ...BROKER,
    name: "deny_proposal",
    actionType: "Deny",
    description: "Deny a plan, or a held call that is routed to you.",
    input: z.object({ proposalRef, reason, suggestions: content.optional() }),
    run: (verdict, call) => call.commit((tx) => rule(kernel, tx, call, "Deny", verdict, verdict.reason)),
  }),
  defineAction({
    ...BROKER,
    name: "request_modification",
    actionType: "RequestModification",
    description: "Turn a proposal down, and say what to change.",
    input: z.object({ proposalRef, requestedChanges: content, rationale: reason }),
    run(verdict, call) {
      const said = `${verdict.rationale} Change: ${JSON.stringify(verdict.requestedChanges).slice(0, 4000)}`;
      return call.commit((tx) => rule(kernel, tx, call, "RequestModification", verdict, said));
    },
  }),
  defineAction({
    ...BROKER,
    name: "escalate",
    actionType: "Escalate",
    description: "Leave a proposal undecided, and tell a person why.",
    input: z.object({
      proposalRef,
      reason,
      escalateTo: reference.optional().describe("Whom you mean. Every person sees it."),
    }),
    run: (asked, call) =>
      call.commit(async (tx) => {
        await proposalOf(kernel, tx.db, call, asked.proposalRef);
        return askPerson(kernel, tx, call, { action: "escalate", kind: "Escalate", content: asked });
      }),
  }),
];
