/** The command that a client runs around each tool call. It is a program of its own, so that it starts fast. */
import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { AmbitClient, type Send } from "../../client/client.ts";
import { checkoutOf } from "../../platform/home.ts";
import { Keys } from "../../platform/keys.ts";
import { conversationKey, HOOK_PATH, isOwnTool, parseHookEvent } from "../../protocols/hooks.ts";
import { AmbitError, messageOf, type Problem } from "../../protocols/problem.ts";
import { ensureNode, hasRun } from "../detach.ts";
import { send } from "../send.ts";
import { noteCall, sweepNotes } from "./calls.ts";

const ATTEMPTS = 40;
const TEXT = { type: "string", default: "" } as const;
let blocks = true;

async function main(): Promise<string> {
  const { values } = parseArgs({ options: { client: TEXT, agent: TEXT, config: TEXT, home: TEXT, hold: TEXT } });
  const { client, agent, config, home, hold } = values;
  if (!client || !agent || !config || !home) throw new Error("Its command is incomplete. Run ambit connect again.");
  const body = new TextDecoder().decode(readFileSync(0));
  const event = parseHookEvent(JSON.parse(body));
  blocks = event.event === "PreToolUse";
  if (!hasRun(home))
    throw new Error(`There is no stored configuration in ${home}. Start the node: ambit serve --detach`);
  if (event.event === "SessionStart") sweepNotes(home);
  if (isOwnTool(event.tool) && !blocks) return "{}";
  if (isOwnTool(event.tool) && client === "claude") noteCall(home, event.use, event.session);

  const key = conversationKey(client, event.session);
  for (let attempt = 1; ; attempt++) {
    try {
      const { url } = await ensureNode(config, home);
      const keys = new Keys(home);
      const headers = { authorization: `Bearer ${keys.runToken(agent, key)}`, "content-type": "application/json" };
      const post = (): ReturnType<Send> => send(`${url}${HOOK_PATH}?hold=${hold}`, { method: "POST", headers, body });
      // Opening a run is a log entry, so it is done when a conversation starts, and later only if the run is unknown.
      let response = event.event === "SessionStart" ? undefined : await post();
      if (!response || response.status === 401) {
        await response?.text();
        const operator = new AmbitClient({ url, token: keys.operatorToken(), fetch: send });
        await operator.call("open_run", { agent, key, folder: checkoutOf(config, event.cwd || ".") });
        response = await post();
      }
      const reply = await response.text();
      if (response.status === 200) return reply;
      throw AmbitError.fromProblem(JSON.parse(reply) as Problem);
    } catch (error) {
      // The tool has not run yet, so it is safe to ask again when the node was on its way down.
      const away = /^(ECONNREFUSED|ECONNRESET|EPIPE|unreachable|unavailable)$/.test((error as AmbitError).code);
      if (!away || attempt === ATTEMPTS) throw error;
      await new Promise((resolve) => setTimeout(resolve, 250));
    }
  }
}

main().then(
  (reply) => process.stdout.write(reply, () => process.exit(0)),
  (error: unknown) => {
    const what = blocks ? "Ambit could not check this call, so it is blocked." : "Ambit could not record this.";
    const way = "The user can run ambit doctor, or ambit disconnect to work without it.";
    // Both clients block on 2. After a tool has run, or at the end of a turn, 2 would steer the model instead.
    process.stderr.write(`${what} ${messageOf(error)}\n${way}\n`, () => process.exit(blocks ? 2 : 1));
  },
);
