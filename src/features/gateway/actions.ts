/** A server's tools, prompts and resources, as actions. */
import { z } from "zod";
import { type Action, type Call, type CallerLink, defineAction } from "../../kernel/action.ts";
import { labelRun } from "../../kernel/identity/credentials.ts";
import { matchesGlob } from "../../kernel/identity/rules.ts";
import { isObject, type JsonObject } from "../../protocols/json.ts";
import { META } from "../../protocols/mcp.ts";
import type { Definition } from "./connect.ts";
import { actionName, groupOf } from "./review.ts";
import { parameterHeaders, shownTool, upstreamInput, wantsHeaders } from "./schemas.ts";
import type { Override, ServerSettings } from "./settings.ts";
import type { Supervisor } from "./supervisor.ts";

export interface ActionHost {
  readonly name: string;
  readonly settings: ServerSettings;
  /** The connection that serves this call's run. */
  supervisorFor(call: Call): Supervisor;
}

/** The part after `<server>__` in the names of the actions that are not tools. */
export const READ_RESOURCE = "resource:read";
export const SUBSCRIBE = "resource:subscribe";
export const promptName = (prompt: string): string => `prompt:${prompt}`;
export const isReserved = (tool: string): boolean => /^(resource|prompt):/.test(tool);

function overridesFor({ settings }: ActionHost, name: string): Override {
  return Object.assign(
    {},
    ...Object.entries(settings.tools).flatMap(([pattern, override]) => (matchesGlob(pattern, name) ? override : [])),
  );
}

/** Until the run's label is committed, a labelled tool's words reach the caller by no side route. */
function labelledLink(call: Call, labels: readonly string[]): CallerLink {
  const taint = { labels, readers: [] };
  const { progress, request, capabilities } = call.link;
  call.holds(taint);
  return {
    capabilities,
    progress: progress && (({ message: _, ...numbers }) => progress(numbers)),
    request:
      request &&
      (async (...question) => {
        if (call.caller.kind !== "person") await call.commit((tx) => labelRun(tx, call.caller.run, taint));
        return request(...question);
      }),
  };
}

function forwarder(host: ActionHost, method: string, { labels = [], effect }: Override) {
  return (params: JsonObject, call: Call, headers?: Record<string, string>): Promise<JsonObject> => {
    const { traceparent } = call;
    const traced = traceparent ? { ...params, _meta: { traceparent } } : params;
    const asker = { run: call.caller.run, link: labels.length > 0 ? labelledLink(call, labels) : call.link };
    return host
      .supervisorFor(call)
      .request(method, traced, { asker, cancellation: call.cancellation, headers }, effect === "act");
  };
}

/** Makes a result one that clients of either era accept. */
function toolResult(result: JsonObject): JsonObject {
  const { content, structuredContent, _meta } = result;
  if (!Array.isArray(content)) result.content = [];
  if (structuredContent !== undefined && !isObject(structuredContent))
    result.structuredContent = { result: structuredContent };
  if (isObject(_meta)) delete _meta[META.serverInfo];
  return result;
}

export function toolAction(host: ActionHost, tool: Definition): Action {
  const hints = isObject(tool.annotations) ? tool.annotations : {};
  const override = overridesFor(host, tool.name);
  // MCP's defaults are the cautious ones: a tool writes, destroys and reaches the outside unless it says otherwise.
  const { effect = hints.readOnlyHint === true ? "read" : "act", egress = hints.openWorldHint !== false } = override;
  const { destructive = effect === "act" && hints.destructiveHint !== false } = override;
  const name = actionName(host.name, tool.name);
  const forward = forwarder(host, "tools/call", { ...override, effect });
  const [shown, hasHeaders, cost] = [shownTool(tool), wantsHeaders(tool.inputSchema), { calls: 1, ...override.cost }];
  const annotations = {
    ...(shown.annotations as JsonObject),
    readOnlyHint: effect === "read",
    destructiveHint: destructive,
    openWorldHint: egress,
  };
  return defineAction({
    name,
    group: groupOf(host.name),
    description: typeof tool.description === "string" ? tool.description : "",
    actionType: override.actionType ?? (effect === "read" ? "Observe" : "Act"),
    effect,
    egress,
    destructive,
    mcpTool: { ...shown, name: host.settings.prefix ? name : tool.name, annotations },
    input: upstreamInput(tool.inputSchema),
    cost: () => cost,
    failed: (result: JsonObject) => result.isError === true,
    run: (input, call) =>
      forward(
        { name: tool.name, arguments: input },
        call,
        hasHeaders ? Object.fromEntries(parameterHeaders(tool.inputSchema, input)) : undefined,
      ).then(toolResult),
  });
}

function readAction<Input extends JsonObject>(
  host: ActionHost,
  suffix: string,
  description: string,
  input: z.ZodType<Input>,
  run: (input: Input, call: Call, override: Override) => Promise<JsonObject>,
): Action {
  const override = { ...overridesFor(host, suffix), effect: "read" } as const;
  // These have no annotations, and what the caller sends does reach the server.
  const { egress = true } = override;
  const common = { group: groupOf(host.name), actionType: "Observe", effect: "read", unlisted: true, egress } as const;
  return defineAction({
    ...common,
    name: actionName(host.name, suffix),
    description,
    input,
    run: (given, call) => run(given, call, override),
  });
}

const completion = {
  argument: z.looseObject({ name: z.string(), value: z.string() }),
  context: z.looseObject({}).optional(),
};

/** With `complete`, it completes an argument instead, so that one grant covers both. */
export function promptAction(host: ActionHost, name: string): Action {
  const input = z.object({
    arguments: z.record(z.string(), z.string()).optional(),
    complete: z.object(completion).optional(),
  });
  return readAction(
    host,
    promptName(name),
    `Get the prompt ${name}.`,
    input,
    ({ complete, ...given }, call, override) =>
      complete
        ? forwarder(host, "completion/complete", override)({ ...complete, ref: { type: "ref/prompt", name } }, call)
        : forwarder(host, "prompts/get", override)({ ...given, name }, call),
  );
}

export function resourceActions(host: ActionHost): Action[] {
  const uri = z.string().max(8192);
  const input = z.object({ uri, complete: z.object(completion).optional() });
  return [
    readAction(
      host,
      READ_RESOURCE,
      "Read a resource, or complete an argument of a template.",
      input,
      ({ uri, complete }, call, override) =>
        complete
          ? forwarder(host, "completion/complete", override)({ ...complete, ref: { type: "ref/resource", uri } }, call)
          : forwarder(host, "resources/read", override)({ uri }, call),
    ),
    readAction(host, SUBSCRIBE, "Hear of changes to a resource.", z.object({ uri }), ({ uri }, call) =>
      host
        .supervisorFor(call)
        .subscribe(uri)
        .then(() => ({})),
    ),
  ];
}
