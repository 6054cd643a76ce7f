import { z } from "zod";
import { type Call, defineAction } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { Page, Sources } from "../../services/sources/index.ts";
import { cleanPath } from "../../services/sources/paths.ts";
import { confirmPages } from "./drift.ts";
import { type Readiness, statusOf } from "./readiness.ts";
import { pathSchema, withSource } from "./reading.ts";
import { type Requirement, requirementsOf, unmet, wayForward } from "./required.ts";
import { gatesFor, type ReadingGate, requireGate } from "./settings.ts";

const BYTES_PER_TOKEN = 4;
const SMALLEST_PAGE_BYTES = 200;
const SUGGESTED = 5;
const SHOWN_PROBLEMS = 100;

const taskType = z.string().max(200).describe("One of the task types that context_status lists.");

/** Serves what is unread first. What was read before is served again only if all of it fits. */
async function serve(
  sources: Sources,
  call: Call,
  requirements: readonly Requirement[],
  maxTokens: number,
): Promise<Map<string, Page>> {
  const pages = new Map<string, Page>();
  let bytes = maxTokens * BYTES_PER_TOKEN;
  for (const { path, card, offset, state } of [
    ...unmet(requirements),
    ...requirements.filter((each) => each.state === "read"),
  ]) {
    if (!card || bytes < (state === "read" ? card.length : Math.min(SMALLEST_PAGE_BYTES, 4 * card.length))) continue;
    const page = await sources.read(call, path, { offset, bytes });
    bytes -= Buffer.byteLength(page.text);
    pages.set(path, page);
  }
  return pages;
}

/** A requirement as it will stand once this page's receipt is committed. */
function afterServing(requirement: Requirement, page: Page | undefined): Requirement {
  if (!page || requirement.state === "read") return requirement;
  if (page.offset > 0 && page.digest !== requirement.card?.digest)
    return { ...requirement, state: "changed", offset: 0 };
  return {
    ...requirement,
    state: page.nextOffset === undefined ? "read" : "partly_read",
    offset: page.nextOffset ?? 0,
  };
}

/** Names only, and from no labelled source: a suggestion should not change what the run may do. */
async function suggest(
  sources: Sources,
  { caller }: Call,
  gate: ReadingGate,
  topic: string,
  required: readonly string[],
) {
  const names = sources
    .readable(caller)
    .flatMap(({ name, adapter, labels = [] }) => (adapter || labels.length > 0 ? [] : name));
  const hits = topic
    ? await sources.library.call("search", names, { query: topic, limit: 4 * SUGGESTED, mode: "text" })
    : [];
  const favoured = ({ path }: { path: string }): number =>
    Number(gate.suggested.some((folder) => path.startsWith(`${cleanPath(folder)}/`)));
  const best = hits.filter(({ path }) => !required.includes(path)).sort((a, b) => favoured(b) - favoured(a));
  return best.slice(0, SUGGESTED).map(({ path, heading, lines }) => ({ path, heading, lines }));
}

export function contextActions(kernel: Kernel, sources: Sources, readiness: Readiness) {
  const hasFolder = withSource(sources, ({ adapter }) => !adapter);
  const hasWiki = withSource(sources, ({ kind }) => kind === "wiki");
  const hasGate = (caller: Caller): boolean => hasFolder(caller) && gatesFor(caller).length > 0;
  const context = { group: "context", actionType: "Observe", effect: "read", offeredTo: hasGate } as const;

  async function verdict(call: Call, gate: ReadingGate, requirements: readonly Requirement[]) {
    const [missing, required] = [unmet(requirements), requirements.map(({ path }) => path)];
    const doubts = await readiness.doubts(call, required);
    return {
      status: statusOf(missing, doubts),
      taskType: gate.taskType,
      required,
      missingSources: missing.map(({ path }) => path),
      leftToRead: missing.map(({ path, state, offset }) => ({ path, state, offset })),
      next: missing.length > 0 ? wayForward(gate.taskType, missing) : undefined,
      ...doubts,
    };
  }

  return [
    defineAction({
      ...context,
      name: "context_status",
      description: "Your sources, any documents that cannot be read, and the task types with their required reading.",
      offeredTo: hasFolder,
      input: z.object({}),
      async run(_, { caller }) {
        const states = await sources.library.call("status", sources.folders(caller));
        const kinds = sources.readable(caller).map(({ kind }) => kind);
        const gates = gatesFor(caller).map(async (gate) => {
          const missingSources = unmet(await requirementsOf(sources, caller, gate)).map(({ path }) => path);
          return { ...gate, missingSources };
        });
        return {
          mounts: { report: kinds.includes("folder"), wiki: kinds.includes("wiki") },
          sources: states.map(({ name, documents, passages, analysed }) => ({
            name,
            documents,
            passages,
            analysed: caller.kind === "person" ? analysed : undefined,
          })),
          unreadable: states.flatMap(({ problems }) => problems.slice(0, SHOWN_PROBLEMS)),
          gates: await Promise.all(gates),
        };
      },
    }),
    defineAction({
      ...context,
      name: "context_bundle",
      description:
        "The text of the documents that a type of task requires. Call it again while anything is left to read.",
      input: z.object({
        taskType,
        topic: z.string().max(10_000).default("").describe("What the task is about, for suggestions."),
        maxTokens: z.int().min(50).max(1_000_000).default(10_000).describe("The most document text to send."),
      }),
      async run({ taskType, topic, maxTokens }, call) {
        const gate = requireGate(call.caller, taskType);
        const before = await requirementsOf(sources, call.caller, gate);
        const pages = await serve(sources, call, before, maxTokens);
        const after = before.map((each) => afterServing(each, pages.get(each.path)));
        const shown = (wiki: boolean) =>
          after.flatMap(({ path, card, isWiki }) =>
            card && isWiki === wiki ? { digest: card.digest, ...pages.get(path), path } : [],
          );
        const result = await verdict(call, gate, after);
        const suggestedSources = await suggest(sources, call, gate, topic, result.required);
        return { ...result, topic, requiredSources: shown(false), wikiSources: shown(true), suggestedSources };
      },
    }),
    defineAction({
      ...context,
      name: "validate_context",
      description: "Whether this run has read all that a type of task requires, and whether any of it is in doubt.",
      input: z.object({
        taskType,
        loadedPaths: z.array(pathSchema).optional().describe("Ignored: only what the node served counts."),
      }),
      async run({ taskType }, call) {
        const gate = requireGate(call.caller, taskType);
        const requirements = await requirementsOf(sources, call.caller, gate);
        const loadedPaths = requirements.flatMap(({ path, state }) => (state === "read" ? path : []));
        return { ...(await verdict(call, gate, requirements)), loadedPaths };
      },
    }),
    defineAction({
      ...context,
      name: "check_drift",
      description: "Wiki pages whose cited documents have changed or gone, and sources that disagree.",
      offeredTo: (caller) => hasWiki(caller) || hasGate(caller),
      input: z.object({}),
      async run(_, call) {
        const doubts = await readiness.doubts(call);
        return { status: statusOf([], doubts), ...doubts };
      },
    }),
    defineAction({
      ...context,
      name: "report_conflict",
      actionType: "Flag",
      effect: "record",
      description: "Tell a person that documents contradict each other.",
      offeredTo: (caller) => hasWiki(caller) || hasGate(caller),
      input: z.object({
        paths: z.array(pathSchema).min(1).max(20),
        summary: z
          .string()
          .min(1)
          .max(4000)
          .transform((text) => text.toWellFormed()),
      }),
      run: ({ paths, summary }, call) => readiness.conflicts.report(call, paths, summary),
    }),
    defineAction({
      name: "confirm_pages",
      group: "operator",
      actionType: "ModifyState",
      effect: "act",
      humanOnly: true,
      description: "Say that wiki pages are still right about the documents that they cite.",
      input: z.object({ pages: z.array(pathSchema).min(1) }),
      async run({ pages }, { caller }) {
        const all = await sources.library.call("wikiPages", sources.folders(caller));
        return { confirmed: confirmPages(kernel.config.folder, all, pages) };
      },
    }),
  ];
}
