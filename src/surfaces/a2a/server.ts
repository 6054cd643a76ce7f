/** A2A's JSON-RPC binding. Each task is one call at the gate. This file loads the SDK, so it is imported on first use. */

import { AgentCard, type Message, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from "@a2a-js/sdk";
import { LegacyJsonRpcTransportHandler } from "@a2a-js/sdk/compat/v0_3/server";
import { UnsupportedOperationError } from "@a2a-js/sdk/errors";
import {
  AgentEvent,
  type AgentExecutor,
  DefaultRequestHandler,
  type ExecutionEventBus,
  JsonRpcTransportHandler,
  type RequestContext,
  ServerCallContext,
} from "@a2a-js/sdk/server";
import { streamSSE } from "hono/streaming";
import type { Kernel } from "../../kernel/feature.ts";
import type { Outcome } from "../../kernel/gate/request.ts";
import { jsonBody, type RouteContext } from "../../kernel/routes.ts";
import { Cancellation } from "../../platform/cancellation.ts";
import { newId } from "../../platform/ids.ts";
import { isObject, type JsonObject } from "../../protocols/json.ts";
import { validTraceparent } from "../../protocols/trace-context.ts";
import { agentCard } from "./card.ts";
import { CANCEL_TOPIC, StoredTasks } from "./store.ts";

/** The call that a message asks for. What it is decides the rights that it needs, never what the sender calls it. */
function callOf({ parts, metadata }: Message): { action: string; input: unknown } {
  const data: unknown = parts.find(({ content }) => content?.$case === "data")?.content?.value;
  const text = parts.flatMap(({ content }) => (content?.$case === "text" ? content.value : [])).join("\n");
  if (typeof metadata?.skill === "string") return { action: metadata.skill, input: data ?? {} };
  if (isObject(data) && typeof data.action === "string") return { action: data.action, input: data.input ?? {} };
  const targetNodeId: unknown = metadata?.targetNodeId;
  return targetNodeId
    ? { action: "query_context", input: { targetNodeId, question: text } }
    : { action: "search_sources", input: { query: text } };
}

function endOf(outcome: Outcome): string {
  if (outcome.ok) return "failed" in outcome.action && outcome.action.failed?.(outcome.result) ? "FAILED" : "COMPLETED";
  if (outcome.error.code === "cancelled") return "CANCELED";
  return outcome.error.status >= 400 && outcome.error.status < 500 ? "REJECTED" : "FAILED";
}

class GateExecutor implements AgentExecutor {
  readonly #kernel: Kernel;
  readonly #running = new Map<string, Cancellation>();

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
    kernel.changes.on(CANCEL_TOPIC, this.cancelTask);
  }

  /** The task ends as the call does, so one that had already taken effect is not reported as cancelled. */
  readonly cancelTask = async (taskId: string): Promise<void> => this.#running.get(taskId)?.cancel();

  readonly execute = async (
    { taskId, contextId, userMessage, context }: RequestContext,
    bus: ExecutionEventBus,
  ): Promise<void> => {
    const status = (state: string, parts?: JsonObject[]): JsonObject => ({
      state: `TASK_STATE_${state}`,
      timestamp: new Date(this.#kernel.now()).toISOString(),
      message: parts && { messageId: newId(), role: "ROLE_AGENT", taskId, contextId, parts },
    });
    const update = (state: string, parts?: JsonObject[]): void =>
      bus.publish(
        AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ taskId, contextId, status: status(state, parts) })),
      );
    const cancellation = new Cancellation();
    this.#running.set(taskId, cancellation);
    bus.publish(
      AgentEvent.task({
        ...Task.fromJSON({ id: taskId, contextId, status: status("WORKING") }),
        history: [userMessage],
      }),
    );
    let said = "";
    const outcome = await this.#kernel.gate.call({
      ...callOf(userMessage),
      as: { credential: context.user?.userName ?? "" },
      via: "a2a",
      traceparent: validTraceparent(context.state.get("traceparent")),
      cancellation,
      // A task can wait as long as its approval lasts, since its client can poll or cancel it.
      holdSeconds: Math.min(this.#kernel.config.approvals.expireMinutes * 60, 86_400) + 10,
      link: {
        progress({ message, progress }) {
          const text = message ?? String(progress);
          if (text !== said) update("WORKING", [{ text }]);
          said = text;
        },
      },
    });
    this.#running.delete(taskId);
    if (outcome.ok) {
      const { traceId, result, taint } = outcome;
      const parts = [{ data: isObject(result) ? result : { result }, mediaType: "application/json" }];
      const artifact = { artifactId: traceId, name: "result", parts, metadata: { labels: taint.labels } };
      bus.publish(
        AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON({ taskId, contextId, artifact, lastChunk: true })),
      );
    }
    update(
      endOf(outcome),
      outcome.ok ? undefined : [{ text: outcome.error.message }, { data: outcome.error.toProblem() }],
    );
    bus.finished();
  };
}

const SENDS = /^(Send(Streaming)?Message|message\/(send|stream))$/;

export function a2aHandler(kernel: Kernel): (c: RouteContext) => Promise<Response> {
  const cardOf = async ({ user }: ServerCallContext): Promise<AgentCard> =>
    AgentCard.fromJSON(agentCard(kernel, await kernel.identity.authenticate({ credential: user?.userName ?? "" })));
  const card = AgentCard.fromJSON(agentCard(kernel, undefined));
  const handler = new DefaultRequestHandler(
    card,
    new StoredTasks(kernel),
    new GateExecutor(kernel),
    undefined,
    undefined,
    undefined,
    cardOf,
  );
  const [current, legacy] = [new JsonRpcTransportHandler(handler), new LegacyJsonRpcTransportHandler(handler)];
  return async (c) => {
    const body = await jsonBody(c).catch(() => undefined);
    const refuse = (error: unknown): Response =>
      Response.json({ jsonrpc: "2.0", id: (isObject(body) && body.id) ?? null, error });
    if (!isObject(body))
      return Response.json({
        jsonrpc: "2.0",
        id: null,
        error: { code: -32700, message: "The body is not a JSON object." },
      });
    const method = String(body.method);
    if (
      SENDS.test(method) &&
      isObject(body.params) &&
      isObject(body.params.message) &&
      (body.params.message.taskId || body.params.message.task_id)
    ) {
      return refuse(
        JsonRpcTransportHandler.mapToJSONRPCError(new UnsupportedOperationError("A task is one call. Start another.")),
      );
    }
    // The names of 0.3's methods all have a slash, and those of 1.0 have none.
    const old = method.includes("/");
    const user = { isAuthenticated: true, userName: c.get("caller").run };
    const state = new Map([["traceparent", c.req.header("traceparent")]]);
    const answer = await (old ? legacy : current).handle(
      body,
      new ServerCallContext({ user, state, requestedVersion: old ? "0.3" : "1.0" }),
    );
    if (!(Symbol.asyncIterator in answer)) return Response.json(answer);
    return streamSSE(c, async (stream) => {
      try {
        // Read to the end even if the client goes: reading is what stores the task's outcome.
        for await (const event of answer) await stream.writeSSE({ data: JSON.stringify(event) });
      } catch (error) {
        await stream.writeSSE({
          event: "error",
          data: await refuse(JsonRpcTransportHandler.mapToJSONRPCError(error)).text(),
        });
      }
    });
  };
}
