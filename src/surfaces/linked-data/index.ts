import { broker } from "../../features/broker/index.ts";
import type { Signatures } from "../../kernel/action.ts";
import { publicUrl } from "../../kernel/config/server.ts";
import type { Feature, Kernel } from "../../kernel/feature.ts";
import { jsonBody, queryInput, type RouteContext, type Routes, resultFor } from "../../kernel/routes.ts";
import { SideThread } from "../../platform/side-thread.ts";
import { PREFIXES } from "../../protocols/acg.ts";
import { linkedDataActions, RDF_FORMATS, type Validator } from "./actions.ts";
import { NAMED_QUERIES } from "./named-queries.ts";
import { TraceGraphs } from "./sparql.ts";

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof linkedDataActions> {}
}

/** A person who checks one document tends to check another. */
const VALIDATOR_IDLE_MS = 60_000;

const vocabularies = () => import("./vocabulary.ts");
const accepts = (c: RouteContext, type: string): boolean => c.req.header("accept")?.includes(type) ?? false;
const asText = (c: RouteContext, text: string, type: string): Response =>
  c.body(text, 200, { "content-type": `${type}; charset=utf-8`, vary: "accept" });

/** JSON, or either form of the SPARQL 1.1 Protocol. */
async function sparqlInput(c: RouteContext): Promise<unknown> {
  const type = c.req.header("content-type") ?? "";
  if (c.req.method === "GET") return queryInput(c);
  if (type.startsWith("application/sparql-query")) return { ...queryInput(c), query: await c.req.text() };
  const isForm = type.startsWith("application/x-www-form-urlencoded") && !(await c.req.text()).startsWith("{");
  return isForm ? Object.fromEntries(new URLSearchParams(await c.req.text())) : jsonBody(c);
}

function routes(kernel: Kernel, app: Routes): void {
  app.on(["GET", "POST"], "/sparql", async (c) => {
    const result = (await resultFor(c, "sparql_query", await sparqlInput(c))) as { turtle?: string };
    if (result.turtle !== undefined && accepts(c, "text/turtle")) return asText(c, result.turtle, "text/turtle");
    const standard = "application/sparql-results+json";
    return accepts(c, standard) ? asText(c, JSON.stringify(result), standard) : c.json(result);
  });
  app.get("/sparql/queries", (c) =>
    c.json({ queries: Object.entries(NAMED_QUERIES).map(([name, query]) => ({ name, ...query })) }),
  );
  app.post("/sparql/queries/:name", async (c) =>
    c.json(await resultFor(c, "named_query", Object.assign({}, await jsonBody(c), c.req.param()))),
  );
  app.on("GET", ["/rdf", "/rdf/stats"], async (c) => {
    const format = c.req.path === "/rdf" ? RDF_FORMATS.find((type) => accepts(c, type)) : undefined;
    const input = { ...queryInput(c), format: format ?? "application/trig", countOnly: !format };
    const { text, ...counts } = await resultFor(c, "export_rdf", input);
    return format ? asText(c, text, format) : c.json({ ...counts, graphs: counts.traces, formats: RDF_FORMATS });
  });
  for (const name of ["ontology", "shacl", "hydra"] as const) {
    app.get(`/${name}`, async (c) => {
      const caller = c.get("caller");
      const described = {
        url: publicUrl(kernel),
        types: [...caller.config.agentTypes.values()],
        actions: kernel.gate.offeredTo(caller),
      };
      const { turtle, summary } = (await vocabularies())[name](described);
      return accepts(c, "text/turtle") ? asText(c, turtle(), "text/turtle") : c.json(summary);
    });
  }
}

/** The log as RDF, and the catalog as an ontology, SHACL shapes and Hydra operations. */
export const linkedData: Feature = {
  name: "linked-data",
  create(kernel) {
    const { traces } = kernel.use(broker);
    const validator: Validator = new SideThread("validate", VALIDATOR_IDLE_MS);
    return {
      actions: linkedDataActions(kernel, traces, new TraceGraphs(traces), validator),
      stop: () => validator.stop(),
      routes: (app) => routes(kernel, app),
      publicRoutes(app) {
        app.get("/", async (c, next) => {
          if (accepts(c, "text/html")) return next();
          const url = publicUrl(kernel);
          c.header("link", `<${url}/hydra>; rel="${PREFIXES.hydra}apiDocumentation"`);
          return asText(c, JSON.stringify((await vocabularies()).entryPoint(url)), "application/ld+json");
        });
      },
    };
  },
};
