/** The hook wire format that Claude Code and Codex share. The hook command loads this file: keep it light. */
import { isObject, type JsonObject } from "./json.ts";
import { AmbitError } from "./problem.ts";

export const CLIENT_NAMES = ["claude", "codex", "cursor", "vscode", "claude-desktop"] as const;
export type ClientName = (typeof CLIENT_NAMES)[number];

/** What `ambit connect` calls Ambit in a client's list of servers. */
export const SERVER_NAME = "ambit";
export const HOOK_PATH = "/api/hook";

export interface HookEvent {
  readonly event: string;
  readonly session: string;
  readonly cwd: string;
  /** Why a session starts: `startup`, `resume`, `fork`, `clear` or `compact`. */
  readonly source: string;
  readonly tool: string;
  readonly input: JsonObject;
  /** The client's id of the tool call, the same before and after it. */
  readonly use: string;
  readonly response: unknown;
  readonly error: string;
  /** Set when a subagent makes the call. */
  readonly subagent: string;
}

/** Unknown fields are ignored, and absent ones are empty. Throws `invalid_input`. */
export function parseHookEvent(payload: unknown): HookEvent {
  const fields = isObject(payload) ? payload : {};
  const text = (key: string, required = false): string => {
    const value = fields[key];
    if (typeof value === "string" && value !== "") return value;
    if (required) throw new AmbitError("invalid_input", `The hook's input has no "${key}".`);
    return "";
  };
  const event = text("hook_event_name", true);
  const aboutTool = event.includes("ToolUse");
  return {
    event,
    session: text("session_id", true),
    cwd: text("cwd", aboutTool),
    source: text("source"),
    tool: text("tool_name", aboutTool),
    input: isObject(fields.tool_input) ? fields.tool_input : {},
    use: text("tool_use_id"),
    response: fields.tool_response,
    error: text("error"),
    subagent: text("agent_id"),
  };
}

export const isOwnTool = (tool: string): boolean => tool.startsWith(`mcp__${SERVER_NAME}__`);

/** The key of a conversation's run, for `open_run`. */
export const conversationKey = (client: string, session: string): string => `${client}:${session}`;

/** Leaves the decision to the client's own permissions. An `allow` would skip them. */
export const NO_OBJECTION = {};

/** Codex takes a reply with any other field for a failure of the hook. */
export function denialReply(reason: string): JsonObject {
  return {
    hookSpecificOutput: { hookEventName: "PreToolUse", permissionDecision: "deny", permissionDecisionReason: reason },
  };
}
