/** Names the action that each built-in tool of a client stands for. */
import type { HookEvent } from "../../protocols/hooks.ts";
import type { JsonObject } from "../../protocols/json.ts";

export interface HostCall {
  readonly action: string;
  readonly input: JsonObject;
}

/** Every file that a Codex patch adds, changes, deletes or moves to. */
function patchedFiles(patch: string): string[] {
  const headers = patch
    .split("\n")
    .map((line) => /^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)/s.exec(line.trim()));
  return headers.flatMap((header) => header?.[1]?.trim() ?? []);
}

function patchCall(patch: string, place: (path: string) => string): HostCall {
  return { action: "host__edit", input: { paths: [...new Set(patchedFiles(patch).map(place))], patch } };
}

function ownCall({ tool, input, cwd }: HookEvent, place: (path: string) => string): HostCall {
  const path = (given: unknown): unknown => (typeof given === "string" && given !== "" ? place(given) : given);
  const { file_path, notebook_path, command, ...rest } = input;
  switch (tool) {
    case "Bash":
    case "PowerShell":
    case "Monitor":
      return { action: "host__shell", input: { command, cwd: path(input.workdir ?? cwd) } };
    case "Read":
    case "view_image":
      return { action: "host__read", input: { path: path(file_path ?? input.path) } };
    case "Grep":
      return { action: "host__read", input: { path: path(input.path || cwd), search: true } };
    case "Edit":
    case "MultiEdit":
    case "Write":
    case "NotebookEdit":
      return { action: "host__edit", input: { ...rest, paths: [path(file_path ?? notebook_path)] } };
    case "apply_patch":
      return patchCall(String(command), place);
    case "WebFetch":
    case "WebSearch":
      return { action: "host__web", input: { url: input.url, query: input.query } };
    default:
      return { action: tool.startsWith("mcp__") ? "host__mcp" : "host__tool", input: { tool, input } };
  }
}

/**
 * The calls that must all pass for the tool to run. `place` makes a path absolute and real. A field of the wrong type
 * is passed on, for the gate to refuse.
 */
export function hostCallsOf(event: HookEvent, place: (path: string) => string): HostCall[] {
  const call = ownCall(event, place);
  const { command } = call.input;
  // Codex also applies a patch that is given to the shell.
  const patches = typeof command === "string" && /\bapply_?patch\b/.test(command) && patchedFiles(command).length > 0;
  return patches ? [patchCall(command, place), call] : [call];
}
