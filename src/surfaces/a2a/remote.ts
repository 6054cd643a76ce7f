/** Calls to another A2A agent. This file loads the SDK, so it is imported on first use. */
import { setTimeout as sleep } from "node:timers/promises";
import { type Part, SendMessageRequest, type Task, TaskState } from "@a2a-js/sdk";
import {
  ClientFactory,
  DefaultAgentCardResolver,
  JsonRpcTransportFactory,
  RestTransportFactory,
} from "@a2a-js/sdk/client";
import type { Call } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { newId } from "../../platform/ids.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import { network } from "../../services/network/index.ts";
import type { RemoteAgent } from "./index.ts";

export interface Sent {
  readonly text?: string;
  readonly data?: JsonObject;
  readonly taskId?: string;
  readonly contextId?: string;
}

export interface Received {
  /** `completed`, `failed`, `rejected`, `canceled`, `input_required` or `auth_required`. */
  readonly state: string;
  readonly text: string;
  readonly data: unknown[];
  readonly taskId?: string;
  readonly contextId?: string;
}

const RUNNING = [TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING];

function contentOf(parts: readonly Part[]): Pick<Received, "text" | "data"> {
  const texts = parts.flatMap(({ content }) =>
    content?.$case === "text" || content?.$case === "url" ? content.value : [],
  );
  return {
    text: texts.join("\n"),
    data: parts.flatMap(({ content }): unknown[] => (content?.$case === "data" ? [content.value] : [])),
  };
}

/** The card names the endpoint. One on another origin is guarded like any outside address, and gets no credentials. */
function fetcherFor(
  kernel: Kernel,
  { url, headers, timeoutSeconds }: RemoteAgent,
  signal: AbortSignal,
  { traceparent }: Call,
): typeof fetch {
  return (input, init) => {
    const request = new Request(input, init);
    if (traceparent) request.headers.set("traceparent", traceparent);
    const operatorChosen = new URL(request.url).origin === new URL(url).origin;
    if (operatorChosen)
      for (const [name, value] of Object.entries(headers)) request.headers.set(name, kernel.secrets.expand(value));
    return kernel.use(network).fetcher({ operatorChosen, timeoutMs: timeoutSeconds * 1000 })(request, {
      signal: init?.signal ?? signal,
    });
  };
}

/** Sends one message and waits for its task. If the call is cancelled or runs out of time, so is the task. */
export async function askAgent(
  kernel: Kernel,
  agent: RemoteAgent,
  { text, data, ...ids }: Sent,
  call: Call,
): Promise<Received> {
  const signal = AbortSignal.any([call.cancellation.signal, AbortSignal.timeout(agent.timeoutSeconds * 1000)]);
  const options = { fetchImpl: fetcherFor(kernel, agent, signal, call), legacyCompat: { enabled: true } };
  const transports = [new JsonRpcTransportFactory(options), new RestTransportFactory(options)];
  const parts = [...(text === undefined ? [] : [{ text }]), ...(data ? [{ data }] : [])];
  const message = { messageId: newId(), role: "ROLE_USER", parts, ...ids };
  let abandon: (() => Promise<unknown>) | undefined;
  call.holds({ labels: agent.labels, readers: [] });
  try {
    const client = await new ClientFactory({
      transports,
      cardResolver: new DefaultAgentCardResolver(options),
    }).createFromUrl(agent.url);
    const first = await client.sendMessage(
      SendMessageRequest.fromJSON({ message, configuration: { returnImmediately: true } }),
    );
    if ("messageId" in first) return { state: "completed", ...contentOf(first.parts), contextId: first.contextId };
    let task: Task = first;
    const named = { id: task.id, tenant: "" };
    abandon = () => client.cancelTask({ ...named, metadata: undefined }, { signal: AbortSignal.timeout(5000) });
    for (let wait = 10; RUNNING.includes(task.status?.state ?? 0); wait = Math.min(wait * 2, 2000)) {
      await sleep(wait, undefined, { signal });
      task = await client.getTask(named);
    }
    const state = String(TaskState[task.status?.state ?? 0])
      .replace("TASK_STATE_", "")
      .toLowerCase();
    const content = contentOf([
      ...task.artifacts.flatMap((each) => each.parts),
      ...(task.status?.message?.parts ?? []),
    ]);
    return { state, ...content, taskId: task.id, contextId: task.contextId };
  } catch (cause) {
    await abandon?.().catch(() => {});
    if (call.cancellation.cancelled) throw new AmbitError("cancelled", "The call was cancelled.");
    if (signal.aborted)
      throw new AmbitError("timeout", `The agent took over ${agent.timeoutSeconds} s.`, { status: 504 });
    if (cause instanceof AmbitError) throw cause;
    throw new AmbitError(
      "agent_failed",
      `The A2A agent failed: ${clip(kernel.secrets.redact(messageOf(cause)), 300)}`,
      { status: 502, cause },
    );
  }
}
