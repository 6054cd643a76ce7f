import { AmbitError, defineAction, z } from "../../dist/index.js";

/** One action of each kind, for tests of the kernel. `runs` lists every execution. */
export function demoFeature(parts = {}) {
  const runs = [];
  const input = z.looseObject({});
  const action = (name, effect, more = {}) =>
    defineAction({
      name,
      group: "demo",
      description: name,
      actionType: effect === "read" ? "Observe" : "Act",
      effect,
      input,
      ...more,
      run(given, call) {
        runs.push({ name, ...given });
        return more.run ? more.run(given, call) : { done: name, ...given };
      },
    });
  const notes = (db) => db.selectFrom("demo_notes").select("text").orderBy("text").execute();
  const feature = {
    name: "demo",
    migrations: { "demo-1": ({ table }) => table("demo_notes", { text: "text" }, ["text"]) },
    create: (kernel) => ({
      ...parts,
      actions: [
        action("look", "read"),
        action("send", "act", { egress: true }),
        action("wipe", "act", { destructive: true }),
        action("strict", "read", { input: z.object({ count: z.int() }) }),
        action("spend", "act", {
          cost: ({ usd }) => ({ calls: 1, usd }),
          run: ({ actual }, call) => call.settle({ usd: actual }),
        }),
        action("read_labelled", "read", {
          run: ({ label }, call) => call.holds({ labels: [label], readers: [["staff"]] }),
        }),
        action("hang", "act", {
          run: (_, call) =>
            new Promise((_, reject) =>
              call.cancellation.onCancel(() => reject(new AmbitError("cancelled", "Cancelled."))),
            ),
        }),
        action("crash", "act", { run: () => Promise.reject(new Error("internal detail")) }),
        action("relay", "act", { run: ({ to }, call) => call.nested(to, {}) }),
        action("notes", "read", { run: async () => (await notes(kernel.store.db)).map((row) => row.text) }),
        action("note", "record", {
          run: ({ text, fail }, call) =>
            call.commit(async ({ db }) => {
              await db.insertInto("demo_notes").values({ text }).execute();
              if (fail) throw new AmbitError("conflict", "Failed on purpose.");
              return { text };
            }),
        }),
      ],
    }),
  };
  return { runs, features: [feature] };
}
