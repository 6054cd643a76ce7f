import type { IncomingMessage, ServerResponse } from "node:http";
import type { Signatures } from "../../kernel/action.ts";
import type { Config } from "../../kernel/config/load.ts";
import type { Endpoint, Feature } from "../../kernel/feature.ts";
import { isObject, parseJson } from "../../protocols/json.ts";
import { refuseRounding } from "../../protocols/long-integers.ts";
import type { Message } from "../../protocols/mcp.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { maxBodyBytes, tooLarge } from "../http/guards.ts";
import { Dispatch } from "./dispatch.ts";
import { fastCall, plainCallEra } from "./fast-call.ts";
import type { OpenSession, SdkPath } from "./sdk-path.ts";
import type { Session } from "./session.ts";
import { toolSearchActions } from "./tools.ts";

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof toolSearchActions> {}
}

const IDLE_SESSION_MS = 24 * 3_600_000;

function readJson(request: IncomingMessage, config: Config): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const limit = maxBodyBytes(config);
    if (Number(request.headers["content-length"]) > limit) throw tooLarge(config);
    const chunks: Buffer[] = [];
    let size = 0;
    request.on("error", (cause) => reject(new AmbitError("cancelled", "The request was cut off.", { cause })));
    request.on("data", (chunk: Buffer) => {
      size += chunk.length;
      if (size <= limit) chunks.push(chunk);
      else if (chunks.splice(0).length > 0) reject(tooLarge(config));
    });
    request.on("end", () => {
      try {
        if (size > limit) throw tooLarge(config);
        const text = String(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks));
        const body = parseJson(text, config.limits.jsonDepth);
        refuseRounding(text);
        resolve(body);
      } catch (error) {
        reject(error);
      }
    });
  });
}

function refuse(response: ServerResponse, code: number, error: AmbitError): void {
  const body = JSON.stringify({
    jsonrpc: "2.0",
    id: null,
    error: { code, message: error.message, data: error.toProblem() },
  });
  response.writeHead(error.status, { "content-type": "application/json" }).end(body);
}

/** Takes an answer or a cancellation that belongs to a call on the fast path, which the SDK has never seen. */
function intercept(session: Session, message: Message): boolean {
  if (message.method === "notifications/cancelled") {
    session.calls
      .values()
      .find(({ id }) => id === message.params?.requestId)
      ?.cancellation.cancel();
  }
  const take = message.method === undefined ? session.questions.get(message.id) : undefined;
  take?.(message);
  return take !== undefined;
}

/** MCP Streamable HTTP at `/mcp`, in both eras. */
export const mcp: Feature = {
  name: "mcp",
  create(kernel) {
    const dispatch = new Dispatch(kernel);
    const sessions = new Map<string, OpenSession>();
    let sdkPath: Promise<SdkPath> | undefined;

    const endpoint: Endpoint = async (request, response, _, caller) => {
      let body: unknown;
      try {
        if (request.method === "POST") body = await readJson(request, kernel.config);
      } catch (error) {
        return refuse(response, (error as AmbitError).code === "malformed_json" ? -32700 : -32600, error as AmbitError);
      }
      const message: Message = isObject(body) ? body : {};
      const era = plainCallEra(message, request.headers);
      const sessionId = era === "modern" ? undefined : (request.headers["mcp-session-id"] as string | undefined);
      const open = sessionId === undefined ? undefined : sessions.get(sessionId);
      if (sessionId !== undefined && open?.session.run !== caller.run) {
        return refuse(response, -32001, new AmbitError("not_found", "Session not found. Initialize a new one."));
      }
      if (open) open.session.usedAt = Date.now();
      if (era) return fastCall(dispatch, caller, message, era, open?.session, response);
      if (open)
        return intercept(open.session, message)
          ? void response.writeHead(202).end()
          : open.handle(request, response, body);
      sdkPath ??= import("./sdk-path.ts").then(({ SdkPath }) => new SdkPath(dispatch, sessions));
      return (await sdkPath).handle(request, response, body, caller);
    };
    const closeIdle = (idleMs: number): Promise<unknown> =>
      Promise.all(
        [...sessions.values()]
          .filter(({ session }) => Date.now() - session.usedAt >= idleMs)
          .map((open) => open.close()),
      );

    return {
      actions: toolSearchActions(dispatch.tools),
      endpoints: { "/mcp": endpoint },
      start: () => kernel.every(600_000, "idle sessions", () => closeIdle(IDLE_SESSION_MS)),
      stop: async () => void (await closeIdle(0)),
    };
  },
};
