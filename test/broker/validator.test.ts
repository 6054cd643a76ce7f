import { expect, test } from "vitest";
import { startProject } from "../support/project.ts";

test("documents that are checked at once each get their own verdict", async () => {
  const { operator } = await startProject({ config: {} });
  const { document: planner } = (await operator.call("list_examples")).find(({ name }) => name === "planner");
  const documents = [planner, { startedAtTime: "noon" }, "text"];
  expect(
    await Promise.all(documents.map((document) => operator.call("validate_document", { document }))),
  ).toMatchObject([
    { kind: "context", valid: true },
    { kind: "trace", valid: false },
    { violations: [{ message: "This is not a JSON object" }] },
  ]);
});
