/** The built-in agent: a model whose only tools are the actions that its caller is offered. */
import { hash } from "node:crypto";
import type { Action } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Outcome } from "../../kernel/gate/request.ts";
import { isObject } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { Asker } from "./ask.ts";
import { modelError } from "./failures.ts";
import type { Message, Prompt, Reply, ToolCall, ToolResult } from "./messages.ts";

export interface AgentRun extends Asker, Omit<Prompt, "tools"> {
  /** Model calls, after which it fails with `too_many_turns`. 50 by default. */
  readonly maxTurns?: number;
  /** Leaves out some of the offered actions. It cannot add one. */
  only?(action: Action): boolean;
  /** The names of unlisted actions to show as well, if they are offered. */
  readonly unlisted?: readonly string[];
  /**
   * Each new message, awaited before the loop goes on. Store them, and pass them as `messages` after a restart:
   * no model call is then repeated, and no tool call either.
   */
  onMessage?(message: Message, reply?: Reply): unknown;
  /** A tool call waits for a person. The loop waits with it, and spends nothing meanwhile. */
  onHeld?(approvalId: string, call: ToolCall): void;
}

export interface AgentResult {
  /** The model's last words. */
  readonly text: string;
  /** The whole conversation. */
  readonly messages: readonly Message[];
  /** Of the last reply. Absent if the conversation had already ended. */
  readonly reply?: Reply;
}

const DEFAULT_TURNS = 50;
const MAX_RESULT_CHARACTERS = 60_000;
/** After these the run cannot go on, whatever the model does. */
const FATAL = new Set(["unauthenticated", "halted", "cancelled", "unavailable", "log_unavailable"]);
const INTERRUPTED =
  "The run was interrupted, and whether this call took effect is unknown. Check before you repeat it.";

/** Providers take up to 64 letters, digits, `_` and `-`. */
function toolName(action: string): string {
  if (/^[\w-]{1,64}$/.test(action)) return action;
  return `${action.replace(/[^\w-]/g, "_").slice(0, 55)}_${hash("sha256", action).slice(0, 8)}`;
}

function resultText(outcome: Outcome): { text: string; failed: boolean } {
  if (!outcome.ok) return { text: `${outcome.error.code}: ${outcome.error.message}`, failed: true };
  const { action, result, json } = outcome;
  if (!action.mcpTool || !isObject(result) || !Array.isArray(result.content)) return { text: json, failed: false };
  const parts = result.content.map((part) => part.text ?? part.resource?.text ?? `[${part.type} content left out]`);
  return { text: parts.join("\n") || json, failed: result.isError === true };
}

async function useTool(kernel: Kernel, run: AgentRun, call: ToolCall, action?: Action): Promise<ToolResult> {
  const { id, name, input } = call;
  if (!action) return { id, name, failed: true, text: `unknown_action: There is no tool "${name}". Use a listed one.` };
  const { as, via, parent, detail, cancellation } = run;
  const request = { as, via, parent, detail, cancellation, action: action.name, input };
  let outcome = await kernel.gate.call({ ...request, holdSeconds: 0 });
  for (let told = false; !outcome.ok && outcome.error.code === "approval_pending"; told = true) {
    const approvalId = String(outcome.error.details.approvalId);
    if (!told) run.onHeld?.(approvalId, call);
    outcome = await kernel.gate.call({ ...request, approvalId, holdSeconds: 3600 });
  }
  if (!outcome.ok && FATAL.has(outcome.error.code)) throw outcome.error;
  const { text, failed } = resultText(outcome);
  const clean = kernel.secrets.redact(text);
  const over = clean.length - MAX_RESULT_CHARACTERS;
  const shown = over > 0 ? `${clean.slice(0, MAX_RESULT_CHARACTERS)}\n[${over} more characters left out]` : clean;
  return { id, name, failed, text: shown.toWellFormed() };
}

/** What is offered can change while it runs, so this is asked on each turn. */
async function toolsOf(kernel: Kernel, run: AgentRun): Promise<Map<string, Action>> {
  const caller = await kernel.gate.authenticate(run.as, run.via);
  if (caller.kind === "person") {
    throw new AmbitError("forbidden", "A model never acts with a person's credential. Run it as an agent.");
  }
  const actions = kernel.gate
    .offeredTo(caller)
    .filter((action) => !action.unlisted || run.unlisted?.includes(action.name))
    .filter((action) => action.name !== "await_approval" && (run.only?.(action) ?? true));
  return new Map(actions.map((action) => [toolName(action.name), action]));
}

export async function runAgent(
  kernel: Kernel,
  ask: (prompt: Prompt) => Promise<Reply>,
  run: AgentRun,
): Promise<AgentResult> {
  const { model, system, maxOutputTokens, maxTurns = DEFAULT_TURNS } = run;
  const messages = [...run.messages];
  const add = async (message: Message, reply?: Reply): Promise<void> => {
    messages.push(message);
    await run.onMessage?.(message, reply);
  };
  const last = messages.at(-1);
  if (last?.role === "assistant") {
    if (!last.toolCalls?.length) return { text: last.text, messages };
    const results = last.toolCalls.map(({ id, name }) => ({ id, name, text: INTERRUPTED, failed: true }));
    await add({ role: "tool", results });
  }
  for (let turn = 0; turn < maxTurns; turn++) {
    const actions = await toolsOf(kernel, run);
    const tools = [...actions].map(([name, { description, input }]) => ({
      name,
      description,
      inputSchema: input.jsonSchema(),
    }));
    const reply = await ask({ model, system, messages, tools, maxOutputTokens });
    const { text, toolCalls = [] } = reply.message;
    await add(reply.message, reply);
    if (toolCalls.length === 0) return { text, messages, reply };
    const results: ToolResult[] = [];
    // In order: a label that one call brings must count for the next.
    for (const call of toolCalls) results.push(await useTool(kernel, run, call, actions.get(call.name)));
    await add({ role: "tool", results });
  }
  throw modelError("too_many_turns", `The agent had not finished after ${maxTurns} model calls.`);
}
