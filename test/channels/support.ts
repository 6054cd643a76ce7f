import { expect } from "vitest";
import { makeProject } from "../support/project.ts";

export const stateOf = async (node, id = "chat") =>
  (await node.operator.call("list_channels")).find((each) => each.id === id);
export const connected = (node, id) => expect.poll(() => stateOf(node, id)).toMatchObject({ status: "connected" });

/** Every message of every conversation, with its thread's id. */
export async function messages(node) {
  const threads = await node.operator.call("list_threads", { kind: "conversation" });
  const read = await Promise.all(threads.map(({ id }) => node.operator.call("read_thread", { id })));
  return read.reverse().flatMap((thread) => thread.messages);
}

export async function arrived(node, text) {
  await expect.poll(async () => (await messages(node)).map((each) => each.text)).toContain(text);
  return (await messages(node)).find((each) => each.text === text);
}

/** The first message that the service got which holds this text. */
export async function delivered(service, text) {
  const find = () => service.sent.find((each) => each.text.includes(text));
  await expect.poll(find).toBeDefined();
  return find();
}

export async function linkOwner(node, service) {
  const { code } = await node.operator.call("link_channel", { channel: "chat" });
  await service.say(service.owner, code);
  await delivered(service, "now linked");
  return code;
}

/** A project with the channel `chat`. The agent `free` may send on it, and `held` must ask. */
export function projectOn(service, { config, env, ...more } = {}) {
  return makeProject({
    config: {
      channels: { chat: service.config },
      roles: { free: { allow: ["@channels"] }, held: { ask: ["@channels"] } },
      agents: { free: { roles: ["free"] }, held: { roles: ["held"] } },
      approvals: { holdSeconds: 0, notify: false },
      ...config,
    },
    env: { TOKEN: service.token, ...env },
    ...more,
  });
}

/** A running node whose owner has linked an account. */
export async function linkedNode(service, options) {
  const node = await projectOn(service, options).start(options?.start);
  await connected(node);
  await linkOwner(node, service);
  return node;
}

/** Has `held` make a call that waits for a person. Gives the item's id, and a way to repeat the call. */
export async function heldCall(node, text) {
  const agent = await node.agent("held");
  const repeat = () => agent.http("/api/actions/send_channel_message", { body: { channel: "chat", text } });
  return { id: (await (await repeat()).json()).approvalId, repeat };
}

export const statusOf = async (node, id) => (await node.operator.call("get_inbox_item", { id })).status;
