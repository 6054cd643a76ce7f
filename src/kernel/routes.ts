/** What a feature's own HTTP routes are written with. A thrown `AmbitError` becomes problem JSON. */

import type { HttpBindings } from "@hono/node-server";
import type { Context, Hono } from "hono";
import type { SSEStreamingApi } from "hono/streaming";
import { z } from "zod";
import { Cancellation } from "../platform/cancellation.ts";
import { type JsonObject, parseJson } from "../protocols/json.ts";
import { validTraceparent } from "../protocols/trace-context.ts";
import { parseInput, type ResultOf } from "./action.ts";
import type { Kernel } from "./feature.ts";
import { type Outcome, type Request, unwrap } from "./gate/request.ts";
import type { Caller } from "./identity/caller.ts";
import type { Presented } from "./identity/identity.ts";

export interface RouteEnv {
  /** Absent where an application calls the node's fetch handler itself. */
  Bindings: Partial<HttpBindings> | undefined;
  Variables: { kernel: Kernel; as: Presented; caller: Caller };
}

export type Routes = Hono<RouteEnv>;
export type RouteContext = Context<RouteEnv>;

const anyObject = z.looseObject({});

/** The body as JSON, within the node's limits. An empty body is `{}`. */
export async function jsonBody(c: RouteContext): Promise<unknown> {
  const text = await c.req.text();
  return text === "" ? {} : parseJson(text, c.get("kernel").config.limits.jsonDepth);
}

/** As `jsonBody`, for a route that adds fields of its own. Anything but an object is refused. */
export async function objectBody(c: RouteContext): Promise<JsonObject> {
  return parseInput(anyObject, await jsonBody(c));
}

/** The query string as an action's input. The fields in `numbers` are read as numbers. */
export function queryInput(c: RouteContext, numbers: readonly string[] = []): Record<string, unknown> {
  return Object.fromEntries(
    Object.entries(c.req.query()).map(([name, text]) => [name, numbers.includes(name) ? Number(text) : text]),
  );
}

/** Cancelled if the client goes before it has its answer. */
export function cancellationOf(c: RouteContext): Cancellation {
  const response = c.env?.outgoing;
  if (!response) return Cancellation.from(c.req.raw.signal);
  const cancellation = new Cancellation();
  if (response.destroyed) cancellation.cancel();
  response.on("close", () => response.writableEnded || cancellation.cancel());
  return cancellation;
}

/** Counts from zero, `ms` apart, until the reader goes, its credential ends or the node stops. */
export async function* streamTicks(
  c: RouteContext,
  stream: SSEStreamingApi,
  ms: number,
  isStopping: () => boolean,
): AsyncGenerator<number> {
  const stands = async (): Promise<unknown> => c.get("kernel").identity.authenticate(c.get("as"));
  for (let tick = 0; !stream.aborted && !isStopping() && (await stands().catch(() => false)); tick++) {
    yield tick;
    await stream.sleep(ms);
  }
}

/** Passes the gate as the request's caller. */
export function outcomeFor(c: RouteContext, action: string, input: unknown, more?: Partial<Request>): Promise<Outcome> {
  return c.get("kernel").gate.call({
    as: c.get("as"),
    action,
    input,
    via: "http",
    traceparent: validTraceparent(c.req.header("traceparent")),
    cancellation: cancellationOf(c),
    ...more,
  });
}

/** As `outcomeFor`, but gives the result and throws a refusal. */
export async function resultFor<Name extends string>(
  c: RouteContext,
  action: Name,
  input: unknown,
  more?: Partial<Request>,
): Promise<ResultOf<Name>> {
  return unwrap(await outcomeFor(c, action, input, more)).result as ResultOf<Name>;
}
