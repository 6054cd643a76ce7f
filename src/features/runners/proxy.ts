/** The metering proxy. A coding client holds only its run's token; the node holds the key, and each request passes the gate. */
import { EventEmitter } from "node:events";
import { z } from "zod";
import { type Call, type CallerLink, defineAction } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { cancellationOf, jsonBody, type RouteContext, type Routes } from "../../kernel/routes.ts";
import { isObject, type JsonObject } from "../../protocols/json.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import { MODEL_ACTION } from "../../services/models/actions.ts";
import { endpointOf } from "../../services/models/endpoint.ts";
import { modelError, neverSent } from "../../services/models/failures.ts";
import type { Models } from "../../services/models/index.ts";
import type { TokenUsage } from "../../services/models/messages.ts";
import type { Flight, FlightPlan } from "../../services/models/meter.ts";
import { ceilingOf } from "../../services/models/prices.ts";
import { API_NAMES, boundedRequest, conversationOf, WIRES } from "./wire.ts";

const relayInput = z.object({
  model: z.string(),
  api: z.enum(API_NAMES),
  body: z.record(z.string(), z.unknown()),
  headers: z.record(z.string(), z.string()).default({}),
});
type Relay = z.output<typeof relayInput>;

const SENT_HEADERS = /^(anthropic-(version|beta)|openai-beta|user-agent)$/;
const RETURNED_HEADERS = /^(content-type|retry-after|x-should-retry|(x-)?request-id)$/;
/** The provider's answer reaches the route as these two notifications. */
const HEAD = "model/head";
const CHUNK = "model/chunk";

const only = (pattern: RegExp, headers: Iterable<[string, string]>): Record<string, string> =>
  Object.fromEntries([...headers].filter(([name]) => pattern.test(name)));

export const proxyPath = (model: string): string => `/api/models/${encodeURIComponent(model)}`;

export class ModelProxy {
  /** Emits a run's credential id, with the error, when the gate refuses one of its requests. */
  readonly refusals = new EventEmitter<Record<string, [AmbitError]>>();
  readonly #kernel: Kernel;
  readonly #models: Models;
  readonly #plans = new WeakMap<Relay, FlightPlan & { json: string }>();

  constructor(kernel: Kernel, models: Models) {
    [this.#kernel, this.#models] = [kernel, models];
  }

  action() {
    return defineAction({
      ...MODEL_ACTION,
      name: "model_relay",
      description: "One request of a coding client, in its provider's own format, sent with the node's key.",
      input: relayInput,
      cost: (relay) => ({ calls: 1, ...this.#plan(relay).ceiling }),
      accounts: () => [this.#models.meter.account()],
      // The run's transcript has the conversation.
      keepInput: ({ model, api }) => ({ model, api }),
      failed: ({ status }: { status: number }) => status >= 400,
      run: (relay, call) => {
        const plan = this.#plan(relay);
        call.annotate({ model: plan.model.model });
        return this.#models.meter.fly(call, plan, (flight) => this.#send(relay, call, flight));
      },
    });
  }

  routes(app: Routes): void {
    for (const api of API_NAMES) app.post(`/api/models/:model/v1/${api}`, (c) => this.#serve(c, api));
  }

  #plan(relay: Relay): FlightPlan & { json: string } {
    const known = this.#plans.get(relay);
    if (known) return known;
    const model = this.#models.require(relay.model);
    if (model.provider === "scripted" || model.provider === (relay.api === "messages" ? "openai" : "anthropic")) {
      throw new AmbitError("no_model", `The model "${model.name}" does not speak the ${relay.api} API.`);
    }
    const { json, limit } = boundedRequest(relay.api, relay.body, model.model ?? "", model.clientOutputTokens);
    const conversation = conversationOf(relay.body, model.name);
    const input = this.#models.meter.mostInput(conversation, Buffer.byteLength(json));
    const plan = {
      ...conversation,
      model,
      json,
      outputLimit: limit,
      ceiling: ceilingOf(model, input, limit, json.includes('"ttl":"1h"')),
    };
    this.#plans.set(relay, plan);
    return plan;
  }

  async #send(relay: Relay, { link }: Call, flight: Flight): Promise<{ status: number; usage?: TokenUsage }> {
    const [{ model, json: body }, { secrets }, wire] = [this.#plan(relay), this.#kernel, WIRES[relay.api]];
    const { url, apiKey } = endpointOf(model, secrets);
    const headers = {
      "content-type": "application/json",
      ...only(SENT_HEADERS, Object.entries(relay.headers)),
      ...(apiKey && wire.authorization(apiKey)),
    };
    const { createParser } = await import("eventsource-parser");
    const read = wire.reader();
    let usage: TokenUsage | undefined;
    const note = (data: string): void => {
      const event: unknown = data.includes('"usage"') && JSON.parse(data);
      usage = (isObject(event) && read(event)) || usage;
      if (usage?.input) flight.usage = usage;
    };
    flight.billable = true;
    try {
      const { signal } = flight;
      const response = await fetch(`${url}/${relay.api}`, { method: "POST", headers, body, signal, redirect: "error" });
      const { status, ok } = response;
      flight.billable = ok;
      link.notify?.(HEAD, { status, headers: only(RETURNED_HEADERS, response.headers) });
      if (!ok || !response.headers.get("content-type")?.includes("event-stream")) {
        const text = await response.text();
        if (ok) note(text);
        link.notify?.(CHUNK, { text: ok ? text : secrets.redact(text) });
        return { status, usage };
      }
      const parser = createParser({ onEvent: ({ data }) => note(data) });
      for await (const text of response.body?.pipeThrough(new TextDecoderStream()) ?? []) {
        parser.feed(text);
        link.notify?.(CHUNK, { text });
      }
      return { status, usage };
    } catch (error) {
      // Codex hangs up as soon as it has the last event.
      if (flight.usage) return { status: 200, usage };
      flight.billable &&= !neverSent(error);
      throw modelError("model_unavailable", `The model "${model.name}" gave no complete answer: ${messageOf(error)}`);
    }
  }

  async #serve(c: RouteContext, api: string): Promise<Response> {
    const headers = only(SENT_HEADERS, c.req.raw.headers);
    const input = { model: c.req.param("model"), api, body: await jsonBody(c), headers };
    const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>();
    const writer = writable.getWriter();
    const gone = (): void => {};
    return new Promise((answer) => {
      const link: CallerLink = {
        notify(method: string, params: JsonObject) {
          if (method === HEAD) answer(new Response(readable, params as ResponseInit));
          else writer.write(Buffer.from(String(params.text))).catch(gone);
        },
      };
      const request = { as: c.get("as"), action: "model_relay", input, via: "http", link };
      void this.#models.meter.pass({ ...request, cancellation: cancellationOf(c) }).then((outcome) => {
        // A stream that ends without its last event tells the client that it broke off.
        writer.close().catch(gone);
        if (outcome.ok) return;
        const { code, message, status } = outcome.error;
        const transient = code === "model_unavailable" || code === "model_timeout";
        if (!transient) this.refusals.emit(c.get("caller").run, outcome.error);
        // Both clients retry a 429 for minutes, and neither retries a 400.
        const error = { type: transient ? "api_error" : "invalid_request_error", code, message };
        answer(Response.json({ type: "error", error }, { status: transient ? status : 400 }));
      });
    });
  }
}
