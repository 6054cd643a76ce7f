import { expect, test } from "vitest";
import { defineAction, threads, z } from "../../dist/index.js";
import { demoFeature } from "../support/demo-feature.ts";
import { onBothStores } from "../support/postgres.ts";
import { refusal, startProject } from "../support/project.ts";

const config = {
  roles: { basic: { allow: ["*"] }, staff: { inherits: ["basic"] } },
  agents: { ann: { roles: ["staff"] }, bob: { roles: ["staff"] }, eve: { roles: ["basic"] } },
};

/** The least that a feature puts in front of the service. */
const chat = (heard) => ({
  name: "test-chat",
  create(kernel) {
    const api = kernel.use(threads);
    api.onMessage("test-chat", (_, __, { text }) => {
      if (text === "veto") throw new Error("The listener failed.");
      heard.push(text);
    });
    const action = (name, effect, run) =>
      defineAction({ name, effect, run, group: "t", description: name, actionType: "Store", input: z.looseObject({}) });
    const write = (name, step) =>
      action(name, "record", (input, call) => call.commit((tx) => step(tx, call.caller, input)));
    return {
      actions: [
        write("t_open", (tx, caller, input) => api.open(tx, caller, { kind: "test-chat", title: "Chat", ...input })),
        write("t_post", (tx, caller, { id, ...input }) => api.post(tx, caller, id, { role: "user", ...input })),
        write("t_update", (tx, caller, { id, ...input }) => api.update(tx, caller, id, input)),
        write("t_remove", (tx, caller, { id }) => api.remove(tx, caller, id)),
        action("t_read", "read", ({ id, ...page }, call) => api.messages(call, id, page)),
        action("t_list", "read", (_, call) => api.list(call, { kind: "test-chat" })),
      ],
    };
  },
});

onBothStores("threads", (storeEnv) => {
  const start = async () => {
    const heard = [];
    const features = [...demoFeature().features, chat(heard)];
    const node = await startProject({ config, features, env: await storeEnv() });
    const [ann, bob, eve] = await Promise.all(["ann", "bob", "eve"].map((name) => node.agent(name)));
    return { node, heard, ann, bob, eve };
  };

  test("concurrent posts are numbered without gaps, heard once, announced and paged", async () => {
    const { node, heard, ann } = await start();
    const { id } = await ann.call("t_open", { key: "room\0" });
    expect((await ann.call("t_open", { key: "room\0" })).id).toBe(id);
    const announced = [];
    node.kernel.changes.on("thread", (key) => void announced.push(key));
    await Promise.all(
      Array.from({ length: 30 }, (_, n) => ann.call("t_post", { id, text: `\0${n}`, key: `${n % 10}` })),
    );
    await refusal(ann.call("t_post", { id, text: "veto" }));
    const seqs = async (page) => (await ann.call("t_read", { id, ...page })).map(({ seq }) => seq);
    expect(await seqs({})).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9, 10]);
    expect(await seqs({ limit: 2 })).toEqual([9, 10]);
    expect(await seqs({ after: 3, limit: 2 })).toEqual([4, 5]);
    expect(await seqs({ before: 5, limit: 2 })).toEqual([3, 4]);
    expect([heard.length, announced]).toEqual([10, Array(10).fill(id)]);
  });

  test("to anyone but its members and the operator, a thread does not exist", async () => {
    const { node, ann, bob, eve } = await start();
    const { id } = await ann.call("t_open", { key: "room", members: ["agent:bob"] });
    await bob.call("t_post", { id, text: "Hi" });
    for (const action of ["t_read", "t_post", "t_update", "t_remove", "t_open"]) {
      expect((await refusal(eve.call(action, { id, key: "room", text: "x" }))).code).toBe("not_found");
    }
    expect(await eve.call("t_list")).toEqual([]);
    expect((await node.operator.call("read_thread", { id })).messages).toMatchObject([{ author: "bob", text: "Hi" }]);
    await ann.call("t_update", { id, members: ["agent:ann"] });
    expect((await refusal(bob.call("t_read", { id }))).code).toBe("not_found");
    await ann.call("t_remove", { id });
    expect(await node.operator.call("list_threads", { kind: "test-chat" })).toEqual([]);
  });

  test("a labelled run's message labels its readers, and is withheld from those without the role", async () => {
    const { node, ann, bob, eve } = await start();
    await node.operator.call("set_secret", { name: "KEY", value: "made-up-secret" });
    const { id } = await ann.call("t_open", { members: ["agent:*"] });
    await ann.call("t_post", { id, text: "The key is made-up-secret" });
    await ann.call("read_labelled", { label: "confidential" });
    await ann.call("t_post", { id, text: "The plan", data: { plan: 1 } });
    const seen = await eve.call("t_read", { id });
    expect(seen).toMatchObject([{ text: "The key is [redacted]" }, { withheld: true }]);
    expect(JSON.stringify(seen)).not.toContain("plan");
    expect((await eve.call("whoami")).labels).toEqual([]);
    expect((await bob.call("t_read", { id }))[1].text).toBe("The plan");
    expect((await bob.call("whoami")).labels).toEqual(["confidential"]);
  });
});
