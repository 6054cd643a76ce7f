import { expect, test } from "vitest";
import { startProject } from "../support/project.ts";

test("an export gives each memory once, with its earlier versions in order", async () => {
  const node = await startProject({
    config: { roles: { staff: { allow: ["@memory"] } }, agents: { coder: { roles: ["staff"] } } },
  });
  const coder = await node.agent("coder");
  const { id } = await coder.call("remember", { content: "One" });
  await coder.call("forget", { id: (await coder.call("remember", { content: "Gone" })).id });
  for (const content of ["Two", "Three"]) await coder.call("correct_memory", { id, content });
  const all = await node.operator.call("export_memories");
  expect(all).toMatchObject([{ content: "Three", history: [{ content: "One" }, { content: "Two" }] }]);
  expect(all[0].history[1]).not.toHaveProperty("history");
});
