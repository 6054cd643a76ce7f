import { z } from "zod";
import { type Call, defineAction } from "../../kernel/action.ts";
import { idSchema, OPERATOR_RECORD } from "../../kernel/actions/common.ts";
import { nameSchema } from "../../kernel/config/settings.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { tasks } from "../../services/tasks/index.ts";
import { pageFields } from "../../services/threads/index.ts";
import { agentFor, CARD_STATUSES, ROLES, route, STATUSES } from "./routing.ts";
import { type Card, launchedBy, type Sessions } from "./sessions.ts";
import { listSessions, SESSION, type Session, shownStatus } from "./table.ts";

const READ = { group: "sessions", actionType: "Observe", effect: "read", whilePaused: true } as const;
const WRITE = { group: "sessions", actionType: "Report", effect: "record" } as const;
/** A launched run needs no grant to take its turn. */
const OWN = { offeredTo: (caller: Caller): boolean => launchedBy(caller) !== undefined };

const words = z.string().trim().min(1).max(20_000);
/** Models often send an empty string or null for a field that they have no use for. */
const maybeWords = z
  .string()
  .trim()
  .max(20_000)
  .nullish()
  .transform((text) => text || undefined);
const lines = z.array(words).max(100).optional();

/** A problem's message can quote a run's output, so agents get only its code. */
function viewOf(session: Session, caller: Caller) {
  const { id, participants, problem, lock, branch } = session;
  return {
    id,
    status: shownStatus(session),
    leadAgent: agentFor(session, "lead"),
    workerAgent: agentFor(session, "worker"),
    participants,
    route: route(session),
    lock,
    problem: problem && { code: problem.code, message: caller.kind === "person" ? problem.message : undefined },
    branch,
    updatedAt: new Date(session.updatedAt).toISOString(),
  };
}

type Change = (tx: Tx, caller: Caller, session: Session) => Promise<Session>;

export function changeSession(sessions: Sessions, call: Call, id: string, change: Change) {
  call.annotate({ session: id });
  const { caller } = call;
  return call.commit(async (tx) => viewOf(await change(tx, caller, await sessions.find(tx.db, caller, id)), caller));
}

export function sessionActions(kernel: Kernel, sessions: Sessions) {
  const { db } = kernel.store;
  const workspace = (): Promise<Session["workspace"]> =>
    kernel
      .use(tasks)
      .enclaves.repository()
      .catch((error: AmbitError) => (error.code === "not_a_repository" ? undefined : Promise.reject(error)));
  return [
    defineAction({
      ...WRITE,
      actionType: "Delegate",
      name: "session_open",
      description:
        "Start a hand-off session: the lead plans and reviews, the worker carries out, and each is launched in turn.",
      input: z.object({
        title: words.max(300),
        goal: words.optional(),
        leadAgent: nameSchema,
        workerAgent: nameSchema,
      }),
      async run({ goal, ...input }, call) {
        const opening = { ...input, goal: goal ?? input.title, workspace: await workspace() };
        return call.commit(async (tx) => viewOf(await sessions.open(tx, call.caller, opening), call.caller));
      },
    }),
    defineAction({
      ...READ,
      name: "session_list",
      description: "Sessions and whose turn it is, the most recently changed first. Archived ones only if asked for.",
      input: z.object({ status: z.enum(STATUSES).optional(), limit: z.int().min(1).max(1000).default(50) }),
      async run({ status, limit }, call) {
        const statuses = status ? [status] : STATUSES.filter((each) => each !== "archived");
        const own = launchedBy(call.caller);
        const found = (await listSessions(db, statuses, limit)).filter(({ id }) => id === (own ?? id));
        const visible = await sessions.threads.list(call, { ids: found.map(({ id }) => id), limit });
        const titles = new Map(visible.map(({ id, title }) => [id, title]));
        const shown = found.filter(({ id }) => titles.has(id));
        return {
          sessions: shown.map((session) => ({ title: titles.get(session.id), ...viewOf(session, call.caller) })),
        };
      },
    }),
    defineAction({
      ...READ,
      ...OWN,
      name: "session_read",
      description: "A session's goal, its cards and a person's rulings. A card is a claim: inspect what it links to.",
      input: z.object({ sessionId: idSchema, ...pageFields }),
      async run({ sessionId, ...page }, call) {
        const session = await sessions.find(db, call.caller, sessionId);
        const { title } = await sessions.threads.get(call, sessionId, SESSION);
        const [goal] = await sessions.threads.messages(call, sessionId, { after: 0, limit: 1 });
        type Fields = Partial<Omit<Card, "summary">> & { role?: string; nextOwner?: string };
        const messages = await sessions.threads.messages<Fields>(call, sessionId, { limit: 50, ...page });
        const ofRole = (role: string): typeof messages => messages.filter((message) => message.role === role);
        return {
          title,
          goal: goal?.text,
          ...viewOf(session, call.caller),
          cards: ofRole("card").map(({ seq, author, text, data, at }) => ({
            seq,
            authorAgent: author,
            summary: text,
            ...data,
            at,
          })),
          decisions: ofRole("ruling").map(({ seq, text, data, at }) => ({
            seq,
            decision: text,
            nextOwner: data?.nextOwner,
            at,
          })),
        };
      },
    }),
    defineAction({
      ...WRITE,
      ...OWN,
      name: "session_append",
      description:
        "Post a card. A lead's nextAction goes to the worker, a worker's done goes to review, and a lead's done ends the session.",
      input: z.object({
        sessionId: idSchema,
        status: z.enum(CARD_STATUSES),
        summary: words,
        nextAction: maybeWords,
        blockers: lines,
        decisionRequest: maybeWords.describe("A question for a person. The session waits for the answer."),
        artifactLinks: lines,
        role: z
          .enum([...ROLES, "coordinator"])
          .optional()
          .describe("If you hold both."),
        authorAgent: z.string().optional().describe("Must be you."),
      }),
      run: ({ sessionId, role, authorAgent, ...card }, call) =>
        changeSession(sessions, call, sessionId, (tx, caller, session) => {
          if ((authorAgent ?? caller.name) !== caller.name)
            throw new AmbitError("forbidden", `You are ${caller.name}.`);
          return sessions.append(tx, caller, session, card, role);
        }),
    }),
    defineAction({
      ...WRITE,
      name: "session_claim_role",
      description: "Become a session's lead or worker, in place of its default one.",
      input: z.object({ sessionId: idSchema, role: z.enum(ROLES), agent: nameSchema.optional() }),
      run: ({ sessionId, role, agent }, call) =>
        changeSession(sessions, call, sessionId, (tx, caller, session) =>
          sessions.claim(tx, caller, session, agent ?? caller.name, role),
        ),
    }),
    defineAction({
      ...WRITE,
      name: "session_update",
      description: "Change a session's status, as a card would, or archive it.",
      input: z.object({ sessionId: idSchema, status: z.enum(STATUSES), summary: words.optional() }),
      run: ({ sessionId, status, summary = `The status was set to ${status}.` }, call) =>
        changeSession(sessions, call, sessionId, (tx, caller, session) =>
          status === "archived"
            ? sessions.archive(tx, caller, session)
            : sessions.append(tx, caller, session, { summary, status: status === "active" ? "in_progress" : status }),
        ),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "session_decide",
      description: "Give a person's ruling, and say who goes on.",
      input: z.object({
        sessionId: idSchema,
        decision: words,
        nextOwner: nameSchema.optional().describe("lead, worker, one of their agents, or user to launch nobody."),
      }),
      run: ({ sessionId, decision, nextOwner }, call) =>
        changeSession(sessions, call, sessionId, (tx, caller, session) =>
          sessions.decide(tx, caller, session, decision, nextOwner),
        ),
    }),
  ];
}
