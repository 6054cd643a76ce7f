import { ProtocolError, Server, type ServerContext } from "@modelcontextprotocol/server";
import { z } from "zod";
import type { CallerLink } from "../../kernel/action.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { ResourceList, ResourceRequest } from "../../kernel/resources.ts";
import { Cancellation } from "../../platform/cancellation.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { META } from "../../protocols/mcp.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { type Dispatch, linkTo, SERVER_INFO } from "./dispatch.ts";
import type { Session } from "./session.ts";

const INSTRUCTIONS =
  "Ambit governs these tools. A refusal says what to do next. A call that answers pending waits for a person: call await_approval with its id, and do not look for another way to do it.";

const CAPABILITIES = {
  tools: { listChanged: true },
  prompts: { listChanged: true },
  resources: { listChanged: true, subscribe: true },
  completions: {},
  logging: {},
};
const PAGE = 1000;
const INVALID_PARAMS = -32602;

function rpcError(error: unknown, data?: JsonObject): ProtocolError {
  if (!(error instanceof AmbitError)) return new ProtocolError(-32603, "Internal error");
  const { rpcCode, rpcData } = error.details;
  if (typeof rpcCode === "number") return new ProtocolError(rpcCode, error.message, rpcData);
  if (error.status === 404) return new ProtocolError(INVALID_PARAMS, "Not found", data);
  return new ProtocolError(
    error.status === 400 ? INVALID_PARAMS : -32000,
    `${error.message} [${error.code}]`,
    error.toProblem(),
  );
}

/** An SDK server for one run. It holds the protocol's rules; every answer comes from `dispatch`. */
export function createServer(dispatch: Dispatch, run: string, subscriptions: Set<string>, session?: Session): Server {
  // The validator is for elicited content, which Ambit only relays. The default one would load Ajv for each session.
  const jsonSchemaValidator = {
    getValidator: () => (data: unknown) => ({ valid: true, data, errorMessage: undefined }) as never,
  };
  const server = new Server(SERVER_INFO, {
    capabilities: CAPABILITIES,
    instructions: INSTRUCTIONS,
    jsonSchemaValidator,
  });
  const { committer, identity } = dispatch.kernel;
  const authenticate = (): Promise<Caller> => committer.sync().then(() => identity.authenticate({ credential: run }));

  const perform = async (
    { mcpReq }: ServerContext,
    start: (caller: Caller, link: CallerLink, cancellation: Cancellation) => Promise<JsonObject>,
    errorData?: JsonObject,
  ): Promise<never> => {
    const envelope = mcpReq.envelope as JsonObject | undefined;
    const cancellation = Cancellation.from(mcpReq.signal);
    const link = linkTo({
      meta: mcpReq._meta,
      capabilities: server.getClientCapabilities(),
      logLevel: envelope ? envelope[META.logLevel] : session?.logLevel,
      notify: (method, params) => void mcpReq.notify({ method, params }).catch(() => {}),
      request:
        session && ((method, params) => mcpReq.send({ method, params }, z.looseObject({}), { timeout: 600_000 })),
    });
    try {
      const caller = await authenticate();
      if (!envelope) return (await start(caller, link, cancellation)) as never;
      const leg = {
        run,
        link,
        cancellation,
        requestState: mcpReq.requestState(),
        inputResponses: mcpReq.inputResponses,
      };
      return (await dispatch.rounds.run(leg, (...args) => start(caller, ...args))) as never;
    } catch (error) {
      throw rpcError(error, errorData);
    }
  };
  const serve = (request: ResourceRequest, context: ServerContext): Promise<never> =>
    perform(
      context,
      (caller, ...rest) => dispatch.serve(caller, request, ...rest),
      "uri" in request ? { uri: request.uri } : undefined,
    );
  const list = async (kind: ResourceList, cursor: string | undefined): Promise<never> => {
    const [all, from] = [await dispatch.list(kind, await authenticate()), Number(cursor ?? 0)];
    if (!Number.isSafeInteger(from) || from < 0) throw new ProtocolError(INVALID_PARAMS, "Invalid cursor");
    return {
      [kind]: all.slice(from, from + PAGE),
      nextCursor: from + PAGE < all.length ? String(from + PAGE) : undefined,
    } as never;
  };

  server.setRequestHandler("tools/list", async () => ({ tools: dispatch.tools.list(await authenticate()) as never }));
  server.setRequestHandler("tools/call", ({ params }, context) =>
    perform(context, (caller, ...rest) => dispatch.callTool(caller, params.name, params.arguments, ...rest)),
  );
  server.setRequestHandler("resources/list", ({ params }) => list("resources", params?.cursor));
  server.setRequestHandler("resources/templates/list", ({ params }) => list("resourceTemplates", params?.cursor));
  server.setRequestHandler("prompts/list", ({ params }) => list("prompts", params?.cursor));
  server.setRequestHandler("resources/read", ({ method, params }, context) =>
    serve({ method, uri: params.uri }, context),
  );
  server.setRequestHandler("prompts/get", ({ method, params }, context) =>
    serve({ method, name: params.name, arguments: params.arguments }, context),
  );
  server.setRequestHandler("completion/complete", ({ method, params }, context) => serve({ method, params }, context));
  server.setRequestHandler("resources/subscribe", async ({ method, params }, context) => {
    await serve({ method, uri: params.uri }, context);
    subscriptions.add(params.uri);
    return {};
  });
  server.setRequestHandler("resources/unsubscribe", ({ params }) => {
    subscriptions.delete(params.uri);
    return {};
  });
  server.setRequestHandler("logging/setLevel", ({ params }) => {
    if (session) session.logLevel = params.level;
    return {};
  });
  return server;
}
