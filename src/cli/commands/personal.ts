import { writeFileSync } from "node:fs";
import type { Command } from "commander";
import type { AmbitClient, ResultOf } from "../../client/client.ts";
import { describeItem } from "../../kernel/inbox/describe.ts";
import { readText } from "../../platform/files.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clip, visible } from "../../protocols/text.ts";
import { confirm, hasTerminal, say, table, warn, wholeNumber } from "../output.ts";
import { inProject, type Project } from "../project.ts";

type Reply = ResultOf<"send_message">;
type Ask = (question: string) => Promise<string | undefined>;

async function decide(client: AmbitClient, id: string, ask?: Ask): Promise<void> {
  const item = (await client.call("list_inbox")).find((each) => each.id === id);
  if (!item) return;
  if (!ask) return warn(`The assistant waits to call ${item.action}. See: ambit inbox. Then: ambit approve ${id}`);
  warn(`\n${describeItem(item)}`);
  const approved = /^y(es)?$/i.test((await ask("Approve? [y/N] "))?.trim() ?? "");
  await client.call(approved ? "approve" : "deny", { id }).catch((error: AmbitError) => warn(error.message));
}

/** Sends a message, and prints the reply as it is written. */
async function exchange(project: Project, id: string, content: string, ask?: Ask): Promise<void> {
  const client = project.client();
  const { seq } = await client.call("send_message", { id, content });
  let [shown, after] = ["", seq];
  const show = (text: string): void => {
    // A retry takes back what was streamed.
    if (!project.json) process.stdout.write(visible(text.startsWith(shown) ? text.slice(shown.length) : `\n${text}`));
    shown = text;
  };
  let [revision, held, reply]: [number?, string?, Reply?] = [];
  while (!reply) {
    const { messages, draft, replying }: ResultOf<"read_conversation"> = await client.call("read_conversation", {
      id,
      after,
      revision,
      waitSeconds: 10,
    });
    reply = messages.find(({ answers = 0, code }) => answers >= seq || code);
    if (!reply && !replying) throw new AmbitError("no_reply", "The conversation is paused, or its reply was stopped.");
    if (draft && !reply) show(draft.text);
    if (draft?.approvalId && draft.approvalId !== held) await decide(client, draft.approvalId, ask);
    [after, revision, held] = [messages.at(-1)?.seq ?? after, draft?.revision, draft?.approvalId];
  }
  if (reply.code) throw new AmbitError(reply.code, reply.content);
  show(reply.content);
  project.print(reply, ({ scripted }) => (scripted ? "\n[scripted: no real model wrote this]" : ""));
}

async function chat(project: Project, words: string[], options: { conversation?: string; continue?: boolean }) {
  const client = project.client();
  const { problem } = (await client.call("describe_broker")).assistant;
  if (problem) throw new AmbitError("no_assistant", problem);
  const earlier = options.continue ? await client.call("list_conversations", { status: "active" }) : [];
  // A reply in a channel's conversation goes out on that channel, so one is never picked by default.
  let id = options.conversation ?? earlier.find(({ channelId }) => !channelId)?.id;
  const send = async (content: string, ask?: Ask): Promise<void> => {
    id ??= (await client.call("start_conversation", { title: clip(content.trim(), 60).toWellFormed() || undefined }))
      .id;
    await exchange(project, id, content, ask);
  };
  if (!hasTerminal())
    return send(words.join(" ") || (await (await import("node:stream/consumers")).text(process.stdin)));
  const terminal = (await import("node:readline")).createInterface({ input: process.stdin, output: process.stderr });
  const lines = terminal[Symbol.asyncIterator]();
  terminal.on("SIGINT", () => process.exit(130));
  const ask: Ask = async (question) => {
    terminal.setPrompt(question);
    terminal.prompt();
    return (await lines.next()).value;
  };
  try {
    if (words.length > 0) return await send(words.join(" "), ask);
    for (let line = await ask("> "); line !== undefined; line = await ask("> "))
      if (line.trim()) await send(line, ask).catch((error: AmbitError) => warn(error.message));
  } finally {
    terminal.close();
  }
}

function memoryCommands(memory: Command): void {
  memory
    .command("list [words...]")
    .description("the newest memories, or those that best match the words")
    .option("--agent <name>", "only this agent's own")
    .option("--limit <n>", "how many", wholeNumber, 50)
    .action(
      inProject(async (project, words: string[], { agent, limit }: { agent?: string; limit: number }) => {
        const input = { query: words.join(" "), owner: agent && `agent:${agent}`, limit };
        project.print(await project.client().call("list_memories", input), ({ memories }) => {
          const rows = memories.map((m) => [m.id, m.owner, m.type, m.taint.labels.join(), clip(m.content, 200)]);
          return table(rows) || "No memories.";
        });
      }),
    );
  memory
    .command("forget <id>")
    .description("erase a memory, its history and the node's copies of it")
    .option("--yes", "do not ask")
    .action(
      inProject(async (project, id: string, { yes }: { yes?: boolean }) => {
        const client = project.client();
        const [found] = (await client.call("recall", { id })).memories;
        if (!yes && !(await confirm(`Forget for good: ${visible(clip(found?.content ?? "", 200))}`))) return;
        project.print(await client.call("forget", { id }), ({ copies }) => `Forgotten, with ${copies} kept copies.`);
      }),
    );
  memory
    .command("import <file>")
    .description("import the file of the official MCP memory server")
    .requiredOption("--agent <name>", "the agent whose memories they become")
    .action(
      inProject(async (project, file: string, { agent }: { agent: string }) => {
        const result = await project.client().call("import_memories", { agent, text: readText(file) });
        project.print(result, ({ added, alreadyKnown }) => `Added ${added} memories; ${alreadyKnown} were known.`);
      }),
    );
}

export function personalCommands(program: Command): void {
  program
    .command("chat [message...]")
    .description("talk with the assistant")
    .option("-c, --continue", "go on with the latest conversation")
    .option("--conversation <id>", "go on with this conversation")
    .action(inProject(chat));
  memoryCommands(program.command("memory").description("see, erase and import what agents remember"));
  program
    .command("export-personal <file>")
    .description("write your conversations, memories, contacts, connections and graphs to a new JSON file")
    .action(
      inProject(async (project, file: string) => {
        const data = await project.client().call("export_personal_data");
        writeFileSync(file, `${JSON.stringify(data, null, 2)}\n`, { mode: 0o600, flag: "wx" });
        if (project.json) project.print({ file }, String);
        else say(`Wrote ${file}.`);
      }),
    );
}
