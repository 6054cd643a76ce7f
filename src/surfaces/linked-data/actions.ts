import { basename } from "node:path";
import { z } from "zod";
import { type Traces, traceFilter } from "../../features/broker/traces.ts";
import { defineAction } from "../../kernel/action.ts";
import { OPERATOR_READ, PROTOCOL_READ } from "../../kernel/actions/common.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { AgentType } from "../../kernel/identity/agent-types.ts";
import { readText } from "../../platform/files.ts";
import type { SideThread } from "../../platform/side-thread.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { documentsIn, examplesFolder } from "./examples.ts";
import { namedQueryInput, runNamedQuery } from "./named-queries.ts";
import type { TraceGraphs } from "./sparql.ts";
import type { Verdict } from "./validate.ts";

/** The SHACL engine, in a thread, since loading it and running it would each hold up every other call. */
export type Validator = SideThread<[AgentType[], unknown], Verdict>;

export const RDF_FORMATS = ["text/turtle", "application/n-quads", "application/trig"] as const;

/** Their results are views of the log, so the log does not keep them again. */
export const linkedDataActions = (kernel: Kernel, traces: Traces, graphs: TraceGraphs, validator: Validator) => [
  defineAction({
    ...PROTOCOL_READ,
    name: "sparql_query",
    description: "Run a SPARQL 1.1 query over the traces that you may see.",
    input: z.object({
      query: z.string().min(1).max(20_000),
      timeoutSeconds: z.number().positive().optional(),
      ...traceFilter,
    }),
    keepResult: (_: JsonObject) => undefined,
    run: ({ query, timeoutSeconds, ...filter }, call) => graphs.query(call, filter, query, timeoutSeconds),
  }),
  defineAction({
    ...PROTOCOL_READ,
    name: "named_query",
    description: "Run one of the stock queries over the traces that you may see, however many there are.",
    input: namedQueryInput,
    keepResult: (_: JsonObject[]) => undefined,
    run: (input, { caller }) => runNamedQuery(kernel, traces, caller, input),
  }),
  defineAction({
    ...PROTOCOL_READ,
    name: "export_rdf",
    description: "The traces that you may see, as RDF. In N-Quads and TriG each is a named graph.",
    input: z.object({
      format: z.enum(RDF_FORMATS).default("text/turtle"),
      countOnly: z.boolean().default(false).describe("Give the counts without the text."),
      ...traceFilter,
    }),
    keepResult: ({ quads }: Awaited<ReturnType<TraceGraphs["run"]>>) => ({ quads }),
    run: ({ format, countOnly, ...filter }, call) =>
      graphs.run(call, filter, countOnly ? { kind: "count" } : { kind: "dump", format }, format !== "text/turtle"),
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "list_examples",
    description: "The golden-path context graphs and traces that ship with Ambit.",
    input: z.object({}),
    run: () =>
      documentsIn(examplesFolder()).map((file) => ({
        name: basename(file, ".json"),
        document: JSON.parse(readText(file)) as JsonObject,
      })),
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "validate_document",
    description: "Check a context graph or a trace against the SHACL shapes.",
    input: z.object({ document: z.unknown() }),
    run: ({ document }) => validator.ask([[...kernel.config.agentTypes.values()], document]),
  }),
];
