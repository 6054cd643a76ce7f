import { expect } from "vitest";
import { startModelServer } from "../support/model-server.ts";
import { makeProject } from "../support/project.ts";

/** A node whose assistant talks to a model on loopback that follows `script`. */
export async function startAssistant(script, { config: more, make = makeProject, env, now } = {}) {
  const model = await startModelServer(script);
  const config = {
    models: { default: model.model("anthropic", { retries: 0 }) },
    roles: { helper: { allow: ["@memory", "@registered"], ask: ["list_contacts"] } },
    agents: { assistant: { roles: ["helper"] } },
    assistant: { timezone: "Europe/Lisbon" },
    ...more,
  };
  const node = await make({ config, env }).start(now && { now });
  return { ...node, model, config };
}

/** The conversation, once no reply is due. */
export async function settled({ operator }, id) {
  const read = () => operator.call("read_conversation", { id });
  await expect.poll(async () => (await read()).replying, { timeout: 20_000 }).toBe(false);
  return read();
}

/** Gives the conversation's id. */
export async function tell({ operator }, content, id) {
  const to = id ?? (await operator.call("start_conversation")).id;
  await operator.call("send_message", { id: to, content });
  return to;
}

export async function heldCall({ operator }) {
  await expect.poll(() => operator.call("list_inbox"), { timeout: 20_000 }).toHaveLength(1);
  return (await operator.call("list_inbox"))[0];
}
