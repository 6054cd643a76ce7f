import { z } from "zod";
import { type Call, defineAction } from "../../../kernel/action.ts";
import type { Kernel } from "../../../kernel/feature.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { clip } from "../../../protocols/text.ts";
import { BROKER, fields, reference, text } from "./common.ts";

/** Calls an action as the caller. A tool that answers with an error has not succeeded. */
export async function invoke(
  { catalog }: Kernel,
  call: Call,
  name: string,
  input: unknown,
): Promise<{ success: boolean; result: unknown }> {
  const action = catalog.get(name);
  const result = await call.nested(name, input);
  return { success: !(action && "run" in action && action.failed?.(result)), result };
}

async function dryRun(
  kernel: Kernel,
  { caller }: Call,
  name: string,
  given: unknown,
): Promise<{ success: boolean; result: unknown }> {
  const action = kernel.catalog.get(name);
  if (!action || !caller.isOffered(action))
    throw new AmbitError("unknown_action", `No action "${clip(name, 200)}" is offered to you.`);
  const verdicts = await kernel.checks.verdicts({
    caller,
    action,
    input: action.input.parse(given),
    now: kernel.now(),
  });
  const strictest =
    verdicts.find((each) => each.decision === "deny") ?? verdicts.find((each) => each.decision === "ask");
  return {
    success: true,
    result: { dryRun: true, decision: strictest?.decision ?? "allow", reason: strictest?.message },
  };
}

export const invokingActions = (kernel: Kernel) => [
  defineAction({
    ...BROKER,
    name: "act",
    actionType: "Act",
    effect: "act",
    description: "Call another action that you are granted. It passes the gate as if you had called it yourself.",
    input: z.object({
      actionRef: reference.describe("The action's name."),
      target: reference.optional().describe("What it acts on, for the trace."),
      actionParams: fields.default({}),
      dryRun: z.boolean().default(false).describe("Only say whether it would be allowed."),
    }),
    cost: () => ({}),
    // The inner call's own entry keeps its input and result, by its own rules.
    keepInput: ({ actionParams: _, ...rest }) => rest,
    keepResult: ({ success }: { success: boolean; result: unknown }) => ({ success }),
    failed: ({ success }) => !success,
    run: ({ actionRef, actionParams, dryRun: dry }, call) =>
      (dry ? dryRun : invoke)(kernel, call, actionRef, actionParams),
  }),
  defineAction({
    ...BROKER,
    name: "query_data",
    actionType: "QueryData",
    effect: "read",
    description: "Search a source that you may read, or with no source run SPARQL over the traces that you may see.",
    input: z.object({
      query: text,
      sourceRef: reference.optional().describe("The name of a source."),
      queryLanguage: z
        .enum(["sparql", "text"])
        .optional()
        .describe("By default text with a source, and sparql without."),
      maxRows: z.int().min(1).max(50).optional().describe("For a text search. In SPARQL, use LIMIT."),
    }),
    cost: () => ({}),
    run({ query, sourceRef: source, queryLanguage = source ? "text" : "sparql", maxRows: limit }, call) {
      if (queryLanguage === "text") return call.nested("search_sources", { query, source, limit });
      if (source)
        throw new AmbitError(
          "invalid_input",
          "A source is searched with text. SPARQL runs over traces: leave sourceRef out.",
        );
      return call.nested("sparql_query", { query });
    },
  }),
];
