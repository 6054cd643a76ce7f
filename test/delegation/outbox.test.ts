import { expect, test } from "vitest";
import { onBothStores } from "../support/postgres.ts";
import { makeProject } from "../support/project.ts";

/** Starts a node with a transport of the test's own. */
async function withTransport(project, send, listener = {}) {
  const node = await project.start();
  const outbox = node.kernel.parts.find(({ api }) => api?.listen && api.has).api;
  outbox.register({ name: "pigeon", send });
  outbox.listen("post", listener);
  const post = (body, more) =>
    node.kernel.commit((tx) => outbox.send(tx, { transport: "pigeon", to: "loft", topic: "post", body, ...more }));
  return { ...node, post };
}

onBothStores("The outbox", (storeEnv) => {
  test("retries under one id until a message is sent, and gives up on one that has expired", async () => {
    const [tries, ended] = [[], []];
    const node = await withTransport(
      makeProject({ config: {}, env: await storeEnv() }),
      async ({ id, body }) => {
        if (body === "never" || tries.push(id) < 3) throw new Error("Fog.");
      },
      { sent: (_, { body }) => ended.push(`sent ${body}`), failed: (_, { body }) => ended.push(`failed ${body}`) },
    );
    await node.post("never", { expiresAt: Date.now() + 100 });
    expect(await node.post("soon", { key: "one" })).toBe(true);
    // The listeners run within the step that removes a message, so before it is committed.
    await expect.poll(() => node.operator.call("list_outbox", {})).toEqual([]);
    expect(ended.toSorted()).toEqual(["failed never", "sent soon"]);
    expect(tries).toEqual([tries[0], tries[0], tries[0]]);
  });
});

test("a halt holds messages back, but for those that must go", async () => {
  const sent = [];
  const node = await withTransport(makeProject({ config: {} }), async ({ body }) => void sent.push(body));
  await node.operator.call("halt", {});
  await node.post("chat", { key: "chat" });
  expect(await node.post("chat again", { key: "chat" })).toBe(false);
  await node.post("stop", { whilePaused: true });
  await expect.poll(() => sent).toEqual(["stop"]);
  await node.operator.call("resume", {});
  await expect.poll(() => sent).toEqual(["stop", "chat"]);
});
