import { z } from "zod";
import { type Call, defineAction } from "../../../kernel/action.ts";
import { publicUrl } from "../../../kernel/config/server.ts";
import type { Kernel } from "../../../kernel/feature.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { clip } from "../../../protocols/text.ts";
import { BROKER, fields, reference, text } from "./common.ts";

const MAX_FOUND = 50;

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
      semanticLayerRef: reference.optional().describe("The context's knowledgeGraphRef, which is also the default."),
      resultFormat: z
        .string()
        .regex(/[jJ][sS][oO][nN]/, "Answers are JSON")
        .optional(),
      timeoutSeconds: z.number().positive().optional().describe("For SPARQL, within the node's own limit."),
      maxRows: z.int().min(1).optional().describe(`A text search gives at most ${MAX_FOUND}.`),
    }),
    cost: () => ({}),
    async run(input, call) {
      const { query, sourceRef: source, queryLanguage = source ? "text" : "sparql", maxRows, timeoutSeconds } = input;
      const layers = [undefined, `${publicUrl(kernel)}/rdf`, `${publicUrl(kernel)}/sparql`];
      if (!layers.includes(input.semanticLayerRef))
        throw new AmbitError("not_found", `The only semantic layer here is ${layers[1]}.`);
      if (queryLanguage === "text")
        return call.nested("search_sources", { query, source, limit: maxRows && Math.min(maxRows, MAX_FOUND) });
      if (source)
        throw new AmbitError(
          "invalid_input",
          "A source is searched with text. SPARQL runs over traces: leave sourceRef out.",
        );
      const answer = (await call.nested("sparql_query", { query, timeoutSeconds })) as {
        results?: { bindings: unknown[] };
      };
      const bindings = answer.results?.bindings ?? [];
      return maxRows && bindings.length > maxRows
        ? { ...answer, results: { bindings: bindings.slice(0, maxRows) }, truncated: true }
        : answer;
    },
  }),
];
