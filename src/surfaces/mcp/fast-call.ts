/** A plain `tools/call`, from the socket to the gate and back. An event stream opens only if there is something to stream. */
import { randomUUID } from "node:crypto";
import type { IncomingHttpHeaders, ServerResponse } from "node:http";
import type { CallerLink } from "../../kernel/action.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { Cancellation } from "../../platform/cancellation.ts";
import { isObject, type JsonObject } from "../../protocols/json.ts";
import { META, type Message, MODERN_REVISION, metaOf } from "../../protocols/mcp.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import { type Dispatch, linkTo, SERVER_INFO } from "./dispatch.ts";
import type { Session } from "./session.ts";

const LEGACY_REVISIONS = new Set([undefined, "2025-11-25", "2025-06-18", "2025-03-26"]);
const EVENT_STREAM = { "content-type": "text/event-stream", "cache-control": "no-cache", "x-accel-buffering": "no" };
const MODERN_FIELDS = `{"resultType":"complete","_meta":${JSON.stringify({ [META.serverInfo]: SERVER_INFO })},`;

/** The era of a well-formed call. Anything in the least unusual gives nothing, and is left to the SDK to judge. */
export function plainCallEra(message: Message, headers: IncomingHttpHeaders): "legacy" | "modern" | undefined {
  const { jsonrpc, id, method, params } = message;
  if (method !== "tools/call" || jsonrpc !== "2.0" || !(typeof id === "string" || Number.isSafeInteger(id)))
    return undefined;
  if (typeof params?.name !== "string" || !isObject(params.arguments ?? {}) || params.task) return undefined;
  if (!/^application\/json(;|$)/.test(headers["content-type"] ?? "") || !headers.accept?.includes("text/event-stream"))
    return undefined;
  const [meta, revision] = [metaOf(message), headers["mcp-protocol-version"] as string | undefined];
  if (meta?.[META.version] === undefined) return LEGACY_REVISIONS.has(revision) ? "legacy" : undefined;
  const agreed =
    revision === MODERN_REVISION &&
    meta[META.version] === revision &&
    headers["mcp-method"] === method &&
    headers["mcp-name"] === params.name;
  return agreed && isObject(meta[META.capabilities]) ? "modern" : undefined;
}

class Reply {
  readonly #response: ServerResponse;

  constructor(response: ServerResponse) {
    this.#response = response;
  }

  event(message: Message): void {
    const response = this.#response;
    if (response.writableEnded) return;
    if (!response.headersSent) response.writeHead(200, EVENT_STREAM);
    response.write(`event: message\ndata: ${JSON.stringify(message)}\n\n`);
  }

  /** Ends an event stream that has no answer in it. */
  abandon(): void {
    if (!this.#response.headersSent) this.#response.writeHead(200, EVENT_STREAM);
    this.#response.end();
  }

  end(json: string): void {
    const response = this.#response;
    if (response.headersSent) response.end(`event: message\ndata: ${json}\n\n`);
    else
      response
        .writeHead(200, ["content-type", "application/json", "content-length", String(Buffer.byteLength(json))])
        .end(json);
  }
}

function askOnStream(session: Session, reply: Reply, cancellation: Cancellation): CallerLink["request"] {
  return (method, params) =>
    new Promise((resolve, reject) => {
      const id = randomUUID();
      const settle = ({ result, error }: Message): void => {
        session.questions.delete(id);
        if (isObject(result)) resolve(result);
        else reject(new AmbitError("cancelled", String(error?.message ?? "The caller did not answer.")));
      };
      session.questions.set(id, settle);
      cancellation.onCancel(() => settle({}));
      reply.event({ jsonrpc: "2.0", id, method, params });
    });
}

function modernJson(dispatch: Dispatch, result: JsonObject): string {
  if (!("_meta" in result || "resultType" in result)) return MODERN_FIELDS + dispatch.jsonOf(result).slice(1);
  return JSON.stringify({
    resultType: "complete",
    ...result,
    _meta: { ...(result._meta as JsonObject), [META.serverInfo]: SERVER_INFO },
  });
}

export async function fastCall(
  dispatch: Dispatch,
  caller: Caller,
  message: Message,
  era: "legacy" | "modern",
  session: Session | undefined,
  response: ServerResponse,
): Promise<void> {
  const { id, params = {} } = message;
  const [meta, reply, cancellation] = [metaOf(message), new Reply(response), new Cancellation()];
  const modern = era === "modern";
  // However the exchange ends, nothing of it should wait any longer.
  response.on("close", () => cancellation.cancel());
  if (response.destroyed) cancellation.cancel();
  const link = linkTo({
    meta,
    capabilities: modern ? (meta?.[META.capabilities] as JsonObject) : session?.capabilities,
    logLevel: modern ? meta?.[META.logLevel] : session?.logLevel,
    notify: (method, params) => reply.event({ jsonrpc: "2.0", method, params }),
    request: session && !modern ? askOnStream(session, reply, cancellation) : undefined,
  });
  const start = (link: CallerLink, cancellation: Cancellation): Promise<JsonObject> =>
    dispatch.callTool(caller, params.name as string, params.arguments, link, cancellation);
  const { requestState, inputResponses } = params;
  const leave = session?.calls.add({ id, cancellation });
  try {
    const result = await (modern
      ? dispatch.rounds.run({ run: caller.run, link, cancellation, requestState, inputResponses }, start)
      : start(link, cancellation));
    // A request that the client has cancelled gets no answer.
    if (cancellation.cancelled) reply.abandon();
    else
      reply.end(
        `{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":${modern ? modernJson(dispatch, result) : dispatch.jsonOf(result)}}`,
      );
  } catch (error) {
    if (!(error instanceof AmbitError)) throw error;
    reply.end(JSON.stringify({ jsonrpc: "2.0", id, error: { code: -32602, message: messageOf(error) } }));
  } finally {
    leave?.();
  }
}
