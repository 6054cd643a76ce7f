/** A coding client's built-in tools, as actions. The client runs them; these decide and record. */
import { createHash, hash } from "node:crypto";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { isAbsolute } from "node:path";
import { pipeline } from "node:stream/promises";
import { z } from "zod";
import { type Call, defineAction } from "../../kernel/action.ts";
import { plainText } from "../../kernel/actions/common.ts";
import { MEGABYTE } from "../../kernel/config/core.ts";
import { UNTRUSTED } from "../../kernel/labels.ts";
import type { Environment } from "../../platform/home.ts";
import { isObject } from "../../protocols/json.ts";
import { clip } from "../../protocols/text.ts";
import type { Documents } from "./documents.ts";
import type { Reach } from "./guard.ts";
import { VIA_HOOK } from "./hook.ts";
import type { Report, Reports } from "./reports.ts";
import { readShell } from "./shell.ts";

export const HOST_GROUP = "host";
const HOST = { group: HOST_GROUP, unlisted: true, onlyVia: VIA_HOOK } as const;
const MAX_COMMAND_LENGTH = 1_000_000;

const path = plainText(4096).refine(isAbsolute, "Give an absolute path");
const shellInput = z.object({ command: z.string().max(MAX_COMMAND_LENGTH), cwd: path.optional() });
const readInput = z.object({
  path,
  search: z.boolean().optional().describe("All that is under the path is searched."),
});
const editInput = z.looseObject({ paths: z.array(path).min(1, "No file is named") });
const toolInput = z.object({ tool: z.string().max(500), input: z.unknown() });

/** What a validated call names. `variables` are those that a shell would fill in. */
export function reachOf(action: string, input: unknown, folder: string, variables: Environment): Reach | undefined {
  if (action === "host__edit") return { paths: (input as z.output<typeof editInput>).paths, writes: true };
  if (action === "host__read") {
    const { path, search } = input as z.output<typeof readInput>;
    return { paths: [path], searched: search ? [path] : [], writes: false };
  }
  if (action !== "host__shell") return undefined;
  const { command, cwd = folder } = input as z.output<typeof shellInput>;
  return { ...readShell(command, cwd, variables), writes: true };
}

/** Nothing for a folder, a device, a missing file or a very large one. */
async function fileDigest(file: string, maxBytes: number): Promise<string | undefined> {
  try {
    const stats = await stat(file);
    if (!stats.isFile() || stats.size === 0 || stats.size > maxBytes) return undefined;
    const digest = createHash("sha256");
    await pipeline(createReadStream(file), digest);
    return digest.digest("hex");
  } catch {
    return undefined;
  }
}

const outputOf = ({ response }: Report): string => String((isObject(response) ? response.stdout : response) ?? "");

/** Only the first line of an error is kept: the rest is output, which can hold any file's content. */
const ending = ({ error }: Report): { error?: string } =>
  error ? { error: clip(error.split("\n", 1)[0] ?? "", 300) } : {};
const failed = ({ error }: { error?: string }): boolean => error !== undefined;

/** The first and last line that Claude Code's `Read` has shown. */
function linesOf({ response }: Report): [number, number] | undefined {
  const { startLine, numLines } = isObject(response) && isObject(response.file) ? response.file : {};
  return typeof startLine === "number" && typeof numLines === "number" && numLines > 0
    ? [startLine, startLine + numLines - 1]
    : undefined;
}

export const hostActions = (reports: Reports, documents: Documents, variables: Environment) => {
  const release = async (action: string, input: unknown, call: Call) => {
    const reach = reachOf(action, input, call.caller.folder ?? call.caller.config.folder, variables);
    const touched = reach ? await documents.touched(call.caller, reach) : [];
    await documents.release(call, touched);
    return touched;
  };
  return [
    defineAction({
      ...HOST,
      name: "host__shell",
      description: "A shell command that a coding client runs.",
      actionType: "Act",
      effect: "act",
      egress: true,
      destructive: true,
      input: shellInput,
      failed,
      async run(input, call): Promise<{ error?: string; outputDigest: string }> {
        const touched = await release("host__shell", input, call);
        const report = await reports.handOver(call);
        await documents.printed(call, touched, outputOf(report));
        return { ...ending(report), outputDigest: hash("sha256", outputOf(report)) };
      },
    }),
    defineAction({
      ...HOST,
      name: "host__read",
      description: "A file that a coding client reads, or a folder that it searches.",
      actionType: "Observe",
      effect: "read",
      input: readInput,
      async run(input, call) {
        const [document] = await release("host__read", input, call);
        if (document && !input.search)
          reports.expect(call, async (report) => {
            const lines = report && linesOf(report);
            if (lines) await documents.shown(call, document.path, lines);
          });
        return {
          path: input.path,
          digest: await fileDigest(input.path, call.caller.config.limits.documentMegabytes * MEGABYTE),
        };
      },
    }),
    defineAction({
      ...HOST,
      name: "host__edit",
      description: "A change that a coding client makes to files. The other fields are the client's own.",
      actionType: "Act",
      effect: "act",
      destructive: true,
      input: editInput,
      failed,
      async run(input, call) {
        await release("host__edit", input, call);
        return ending(await reports.handOver(call));
      },
    }),
    defineAction({
      ...HOST,
      name: "host__web",
      description: "A page that a coding client fetches, or a web search that it makes.",
      actionType: "Observe",
      effect: "read",
      egress: true,
      input: z.object({ url: z.string().optional(), query: z.string().optional() }),
      run(_, call) {
        call.holds(UNTRUSTED);
        return {};
      },
    }),
    defineAction({
      ...HOST,
      name: "host__mcp",
      description: "A tool of an MCP server that a coding client reaches directly.",
      actionType: "Act",
      effect: "act",
      // The hook is shown no annotations, so MCP's cautious defaults hold.
      egress: true,
      destructive: true,
      input: toolInput,
      failed,
      run: async (_, call) => ending(await reports.handOver(call)),
    }),
    defineAction({
      ...HOST,
      name: "host__tool",
      description: "Any other tool of a coding client. The log shows that it was asked for.",
      actionType: "Observe",
      effect: "read",
      input: toolInput,
      run: () => ({}),
    }),
  ];
};
