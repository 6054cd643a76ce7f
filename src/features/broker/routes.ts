/** Agent Context Graph's wire protocol. Each route calls the gate, and puts what comes back into the protocol's form. */
import type { z } from "zod";
import type { Action } from "../../kernel/action.ts";
import type { Outcome } from "../../kernel/gate/request.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { callOf, type Entry } from "../../kernel/log/entry.ts";
import { jsonBody, outcomeFor, queryInput, type RouteContext, type Routes, resultFor } from "../../kernel/routes.ts";
import { agentTypeId, agentTypeName } from "../../protocols/acg.ts";
import { isObject, type JsonObject } from "../../protocols/json.ts";
import { refuseRounding } from "../../protocols/long-integers.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { aatDocument } from "./aat.ts";
import type { Contexts, contextRequest, Offer, TraversalDetail } from "./contexts.ts";
import { type Trace, traceJson } from "./prov.ts";
import type { Traces } from "./traces.ts";
import { type ViewParts, viewOf } from "./view.ts";

const VIA = { via: "traverse" } as const;
const JSON_HEADERS = { "content-type": "application/json" };

/** The protocol's clients read `error`. */
function refused({ code, message, status, details }: AmbitError, trace?: Trace): AmbitError {
  return new AmbitError(code, message, { status, details: { ...details, success: false, error: message, trace } });
}

function senseOf(action: Action | undefined, parameters: unknown, entry: Entry): string {
  const known = action?.input.jsonSchema().properties;
  const names = isObject(parameters) && isObject(known) ? Object.keys(known).filter((name) => name in parameters) : [];
  return JSON.stringify([names, entry.code ?? entry.outcome]);
}

export class BrokerRoutes {
  readonly #parts: ViewParts;
  readonly #contexts: Contexts;
  readonly #traces: Traces;
  /** The latest entries of traversals whose replies are about to be written. */
  readonly #entries = new Map<string, Entry>();
  #views = new WeakMap<Offer, { readonly json: string; readonly actions: string[]; readonly measured: unknown }>();

  constructor(parts: ViewParts, contexts: Contexts, traces: Traces) {
    [this.#parts, this.#contexts, this.#traces] = [parts, contexts, traces];
    parts.kernel.changes.on("baselines", () => {
      this.#views = new WeakMap();
    });
  }

  /** Hears of each entry that this process commits. */
  ended(entry: Entry): void {
    if (entry.via === VIA.via && !entry.parent) this.#entries.set(callOf(entry.id), entry);
  }

  mount(app: Routes): void {
    app.post(
      "/context",
      async (c) => new Response(await this.#context(c, await jsonBody(c)), { headers: JSON_HEADERS }),
    );
    app.post("/traverse", async (c) => new Response(await this.#traverse(c), { headers: JSON_HEADERS }));
    app.get("/traces", async (c) => c.json(await resultFor(c, "list_traces", queryInput(c, ["limit", "offset"]))));
    app.get("/traces/:id", async (c) => c.json(await resultFor(c, "get_prov_trace", c.req.param())));
    app.get("/records/:id", async (c) => c.json(await resultFor(c, "get_record", c.req.param())));
    app.get("/aat", (c) => c.json({ aats: [...c.get("caller").config.agentTypes.keys()].map(agentTypeId) }));
    app.get("/aat/:id", (c) => {
      const type = c.get("caller").config.agentTypes.get(agentTypeName(c.req.param("id")));
      if (!type) throw new AmbitError("not_found", "There is no such agent type. GET /aat lists them.");
      return c.json(aatDocument(type));
    });
  }

  /** Gives the ones that were rejected. Those that the run already holds are not verified again. */
  async #present(c: RouteContext, body: unknown): Promise<unknown> {
    if (!isObject(body) || !Array.isArray(body.credentials)) return undefined;
    const { claims } = c.get("caller");
    const credentials = body.credentials.filter((each) => !claims.some(({ id }) => isObject(each) && each.id === id));
    if (credentials.length === 0) return undefined;
    return ((await resultFor(c, "present_credentials", { credentials })) as JsonObject).rejected;
  }

  #current(c: RouteContext): Caller | Promise<Caller> {
    return this.#parts.kernel.gate.authenticate(c.get("as"), "http");
  }

  async #context(c: RouteContext, body: unknown): Promise<string> {
    const rejectedCredentials = await this.#present(c, body);
    const outcome = await outcomeFor(c, "open_context", body);
    if (!outcome.ok) throw refused(outcome.error);
    const caller = await this.#current(c);
    const offer = this.#contexts.offerTo(caller);
    const { usage } = this.#parts;
    let view = this.#views.get(offer);
    if (!view || view.measured !== usage.measured) {
      if (!usage.measured) await usage.load();
      const json = JSON.stringify(await viewOf(this.#parts, caller, offer.actions));
      view = {
        json: json.slice(0, -1),
        actions: [...new Set(offer.actions.map(({ actionType }) => actionType))],
        measured: usage.measured,
      };
      this.#views.set(offer, view);
    }
    const { domain = "default", resources = [] } = (body as z.output<typeof contextRequest>).scope ?? {};
    const own = JSON.stringify({ scope: { domain, resources, actions: view.actions }, rejectedCredentials });
    return `${view.json},${outcome.json.slice(1, -1)},${own.slice(1)}`;
  }

  #traceOf(c: RouteContext, { traceId }: Outcome, parameters: unknown): Trace | undefined {
    const entry = this.#entries.get(traceId);
    if (!entry) return undefined;
    this.#entries.delete(traceId);
    const { version } = (entry.detail ?? {}) as Partial<TraversalDetail>;
    const { kernel, usage } = this.#parts;
    if (version)
      usage.count(entry.action, version, senseOf(kernel.catalog.get(entry.action), parameters, entry), traceId);
    return this.#traces.document(c.get("caller"), entry, parameters);
  }

  async #traverse(c: RouteContext): Promise<string> {
    const body = await jsonBody(c);
    refuseRounding(await c.req.text());
    const outcome = await outcomeFor(c, "traverse", body, VIA);
    const { contextId, parameters = {} } = isObject(body) ? body : ({} as JsonObject);
    const trace = this.#traceOf(c, outcome, parameters);
    if (!outcome.ok) throw refused(outcome.error, trace);
    const { action, result, json } = outcome;
    const success = !("run" in action && action.failed?.(result));
    const reply = `{"success":${success},"trace":${trace ? traceJson(trace) : "null"},"result":${json}`;
    try {
      await this.#present(c, body);
      const same =
        this.#contexts.remembered(String(contextId))?.digest === this.#contexts.offerTo(await this.#current(c)).digest;
      return same ? `${reply}}` : `${reply},"newContext":${await this.#context(c, {})}}`;
    } catch (error) {
      // The call has run, so the caller must get its result even if it can open no other context.
      if (!(error instanceof AmbitError)) throw error;
      return `${reply},"newContextError":${JSON.stringify(error.message)}}`;
    }
  }
}
