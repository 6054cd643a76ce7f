import type { CallerLink } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { type Outcome, unwrap } from "../../kernel/gate/request.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { ResourceList, ResourceRequest } from "../../kernel/resources.ts";
import type { Cancellation } from "../../platform/cancellation.ts";
import { VERSION } from "../../platform/package.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { validTraceparent } from "../../protocols/trace-context.ts";
import { Rounds } from "./rounds.ts";
import { Tools } from "./tools.ts";

export const SERVER_INFO = { name: "ambit", version: VERSION };

const LOG_LEVELS = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

/** How to reach one request's client. */
export interface Channel {
  readonly meta: JsonObject | undefined;
  readonly capabilities: JsonObject | undefined;
  /** The least severe log message that it wants. None if absent. */
  readonly logLevel: unknown;
  notify(method: string, params: JsonObject): void;
  readonly request?: CallerLink["request"];
}

export function linkTo({ meta, capabilities, logLevel, notify, request }: Channel): CallerLink {
  const progressToken = meta?.progressToken;
  return {
    meta,
    capabilities,
    request,
    progress:
      progressToken === undefined
        ? undefined
        : (update) => notify("notifications/progress", { ...update, progressToken }),
    notify:
      logLevel === undefined
        ? undefined
        : (method, params) =>
            LOG_LEVELS.indexOf(String(params.level)) >= LOG_LEVELS.indexOf(String(logLevel)) && notify(method, params),
  };
}

/** Where both eras, and both the fast path and the SDK's, end up. */
export class Dispatch {
  readonly kernel: Kernel;
  readonly tools: Tools;
  readonly rounds = new Rounds();
  /** Tool results whose JSON the gate has already made. */
  readonly #serialised = new WeakMap<JsonObject, string>();

  constructor(kernel: Kernel) {
    this.kernel = kernel;
    this.tools = new Tools(kernel);
  }

  async callTool(
    caller: Caller,
    name: string,
    input: unknown,
    link: CallerLink,
    cancellation: Cancellation,
  ): Promise<JsonObject> {
    const action = this.tools.actionName(name);
    const outcome = await this.#call(caller, action, input ?? {}, link, cancellation);
    const result = this.tools.result(outcome, action, caller);
    if (outcome.ok && result === outcome.result && outcome.json.length > 1024)
      this.#serialised.set(result, outcome.json);
    return result;
  }

  jsonOf(result: JsonObject): string {
    return this.#serialised.get(result) ?? JSON.stringify(result);
  }

  async list(kind: ResourceList, caller: Caller): Promise<JsonObject[]> {
    return (await Promise.all(this.kernel.parts.map((part) => part.resources?.list(kind, caller) ?? []))).flat();
  }

  /** Throws the gate's refusal. What nobody provides for this caller is refused, and logged, as an unknown action. */
  async serve(
    caller: Caller,
    request: ResourceRequest,
    link: CallerLink,
    cancellation: Cancellation,
  ): Promise<JsonObject> {
    // A provider that is sure of a URI comes before the gateway, which may be guessing.
    const routes = this.kernel.parts.flatMap((part) => part.resources?.route(request, caller) ?? []);
    const { action, input, present } = routes.find((route) => !route.guess) ??
      routes[0] ?? { action: request.method, input: request };
    const { result } = unwrap(await this.#call(caller, action, input, link, cancellation));
    return present ? present(result) : (result as JsonObject);
  }

  #call(
    { run }: Caller,
    action: string,
    input: unknown,
    link: CallerLink,
    cancellation: Cancellation,
  ): Promise<Outcome> {
    return this.kernel.gate.call({
      as: { credential: run },
      action,
      input,
      via: "mcp",
      traceparent: validTraceparent(link.meta?.traceparent),
      link,
      cancellation,
    });
  }
}
