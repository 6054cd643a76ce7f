import { z } from "zod";
import { type Call, defineAction, invalidInput, parseInput, type Signatures } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { unwrap } from "../../kernel/gate/request.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { issueCredential, labelRun } from "../../kernel/identity/credentials.ts";
import { KNOWLEDGE_TYPES, QUERY_MODES } from "../../protocols/gcp/terms.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { isFirstUse } from "../../services/peers/index.ts";
import { recordQuerySchema, sources } from "../../services/sources/index.ts";
import { type Knowledge, knowledgeFor, mayDelegate, requireKnowledge } from "./knowledge.ts";
import { readKnowledge } from "./view.ts";

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof contextActions> {}
}

const object = z.record(z.string(), z.unknown());
const addressed = {
  targetNodeId: z.string().min(1).max(1000).describe("Such as knowledge:handbook."),
  notAfter: z.number().optional().describe("Refuse the request after this time, in milliseconds since 1970."),
};

/** It names neither the missing role nor the missing capability. */
const denied = (what: string, node: Knowledge): AmbitError =>
  new AmbitError("denied", `${what} denied: the owner of ${node.id} has not granted you this.`);

function targetOf(
  kernel: Kernel,
  caller: Caller,
  input: { targetNodeId: string; notAfter?: number },
  text: string,
): Knowledge {
  if (kernel.now() > (input.notAfter ?? Number.POSITIVE_INFINITY))
    throw new AmbitError("expired", "The message's ttl has run out.");
  const node = requireKnowledge(caller, input.targetNodeId);
  if (text.length <= node.maxQueryLength) return node;
  throw invalidInput([{ path: "", message: `The text is over ${node.maxQueryLength} characters (maxQueryLength)` }]);
}

/** One run of the named agent for each calling run, so that labels follow the task and a held call can be joined. */
async function runAsAgent(kernel: Kernel, call: Call, agent: string, action: string, input: unknown): Promise<unknown> {
  const { run, taint, name } = call.caller;
  const credential = await call.commit(async (tx) => {
    const id = await issueCredential(tx, {
      principal: { kind: "agent", name: agent },
      runKey: `context:${agent}:${run}`,
      note: `for ${name}`,
    });
    await labelRun(tx, id, { labels: taint.labels, readers: [] });
    return id;
  });
  const { cancellation, id: parent } = call;
  const done = unwrap(
    await kernel.gate.call({ as: { credential }, action, input, via: "delegate", parent, cancellation }),
  );
  call.holds({ labels: done.taint.labels, readers: [] });
  if ("failed" in done.action && done.action.failed?.(done.result)) throw new Error(`${action} failed.`);
  return done.result;
}

/** `unlisted` keeps them out of tool lists on a node that publishes nothing, where the reading tools do the same job. */
export function contextActions(kernel: Kernel, unlisted: boolean) {
  const common = {
    group: "context-query",
    unlisted,
    offeredTo: (caller: Caller) => caller.kind !== "anonymous" && knowledgeFor(caller).length > 0,
  };
  return [
    defineAction({
      ...common,
      name: "query_context",
      description: "Ask one knowledge node of this node a question.",
      actionType: "Query",
      effect: "read",
      input: z.object({
        ...addressed,
        question: z.union([z.string(), object]).describe("Text, or {text, since, until, where, limit}."),
        mode: z.enum(QUERY_MODES).default("text"),
        filters: object.default({}).describe("since, until, limit, or a field and the values that it may have."),
      }),
      async run({ question, mode, filters: { since, until, limit, ...where }, ...input }, call) {
        const text = typeof question === "string" ? question : JSON.stringify(question);
        const node = targetOf(kernel, call.caller, input, text);
        const { id: targetNodeId, access } = node;
        const asked = typeof question === "string" ? { text } : question;
        const narrowed = Object.keys(where).length > 0 && { where: { ...Object(asked.where), ...where } };
        const query = parseInput(recordQuerySchema, { since, until, limit: limit ?? 10, ...asked, ...narrowed });
        if (access.allowed) {
          const { records, truncated = false } = await readKnowledge(kernel.use(sources), call, node, mode, query);
          const { matchedRoles, matchedCapabilities } = access;
          return { targetNodeId, result: records as unknown, truncated, matchedRoles, matchedCapabilities };
        }
        const nothing = {
          targetNodeId,
          result: [] as unknown,
          truncated: false,
          matchedRoles: [],
          matchedCapabilities: [],
        };
        if (node.denialMode === "empty-result") {
          call.annotate({ withheld: node.id });
          return nothing;
        }
        if (!mayDelegate(call.caller, node) || text === "") throw denied("Authorization", node);
        const { result } = (await call.nested("delegate_context_task", { targetNodeId, task: text })) as {
          result: string;
        };
        return { ...nothing, result: result as unknown, fallback: true };
      },
    }),
    defineAction({
      ...common,
      name: "delegate_context_task",
      description: "Have the owner of a knowledge node run the action that it has named for it.",
      actionType: "Act",
      effect: "act",
      offeredTo: (caller) => caller.kind !== "anonymous" && knowledgeFor(caller).some(({ delegate }) => delegate),
      input: z.object({
        ...addressed,
        task: z.string().min(1),
        delegationId: z.string().max(1000).optional().describe("A repeat of this id within a day is refused."),
      }),
      async run({ task, delegationId, ...input }, call) {
        const node = targetOf(kernel, call.caller, input, task);
        if (!node.delegate || !mayDelegate(call.caller, node)) throw denied("Delegation", node);
        if (delegationId !== undefined) {
          const isFirst = await call.commit((tx) => isFirstUse(tx, "gcp", call.caller.name, delegationId));
          if (!isFirst) throw new AmbitError("conflict", "This delegationId was already used.");
        }
        const { action, as, taskField } = node.delegate;
        const given = { ...node.delegate.input, ...(taskField && { [taskField]: task }) };
        try {
          const result = await (as ? runAsAgent(kernel, call, as, action, given) : call.nested(action, given));
          return { targetNodeId: node.id, result: typeof result === "string" ? result : JSON.stringify(result) };
        } catch (cause) {
          // The inner call's own entry has the reason. The caller is not to learn it.
          const held = cause instanceof AmbitError && cause.code === "approval_pending";
          const message = held
            ? "The task waits for a person. Send it again later, under a new id."
            : "The task did not complete.";
          throw new AmbitError(held ? "task_held" : "task_failed", message, { status: 502, cause });
        }
      },
    }),
    defineAction({
      ...common,
      name: "discover_context",
      description: "This node's signed descriptor, with the knowledge nodes that you may use.",
      actionType: "Observe",
      effect: "read",
      input: z.object({
        tags: z.array(z.string()).optional(),
        tagMode: z.enum(["any", "all"]).optional(),
        queryMode: z.enum(QUERY_MODES).optional(),
        knowledgeType: z.enum(KNOWLEDGE_TYPES).optional(),
      }),
      run: async (filter, { caller }) => (await import("./descriptor.ts")).descriptorFor(kernel, caller, filter),
    }),
  ];
}
