import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";

let uses = 0;

/** Speaks to `/api/hook` as a client would, in one run. `before` gives the reason for a denial, if there is one. */
export function hookOf(agent, cwd) {
  const send = async (payload) => {
    const response = await agent.http("/api/hook", { body: { session_id: "s", cwd, ...payload } });
    if (response.status !== 200) throw new Error(await response.text());
    return response.json();
  };
  const before = async (tool_name, tool_input, tool_use_id = `use${++uses}`) =>
    (await send({ hook_event_name: "PreToolUse", tool_name, tool_input, tool_use_id })).hookSpecificOutput
      ?.permissionDecisionReason;
  return {
    send,
    before,
    /** A whole call: asks, and if there is no objection reports `tool_response`. */
    async use(tool_name, tool_input, tool_response) {
      const tool_use_id = `use${++uses}`;
      const reason = await before(tool_name, tool_input, tool_use_id);
      if (!reason) await send({ hook_event_name: "PostToolUse", tool_name, tool_input, tool_use_id, tool_response });
      return reason;
    },
  };
}

/** Runs the hook command that `ambit connect claude` wrote, with a bare environment. */
export async function runHook(project, payload) {
  const { command } = JSON.parse(project.read(".claude/settings.local.json")).hooks.PreToolUse[0].hooks[0];
  const child = spawn("/bin/sh", ["-c", command], {
    cwd: project.folder,
    env: { HOME: project.userHome, PATH: process.env.PATH },
  });
  child.stdin
    .on("error", () => {})
    .end(typeof payload === "string" ? payload : JSON.stringify({ cwd: project.folder, ...payload }));
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")]);
  return { code, stdout, stderr };
}
