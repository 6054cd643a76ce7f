import { expect, test } from "vitest";
import { pair } from "../support/peers.ts";
import { startProject } from "../support/project.ts";
import { makeRepository, soon } from "../support/work.ts";

test("a workflow is a capability: the executor's people approve it, and the issuer chooses only its goal", async () => {
  const plan = { tasks: [{ id: "write", runner: "sh", prompt: "echo done > report.txt" }] };
  const config = {
    roles: { partner: { allow: ["start_workflow", "get_workflow"] } },
    delegation: { capabilities: { report: { workflow: { plan } } } },
  };
  const project = makeRepository({ config });
  const [alpha, beta] = await Promise.all([startProject({ config: {} }), project.start()]);
  await pair(alpha, beta, { bGives: { roles: ["partner"] } });
  const order = {
    peer: "beta",
    capability: "report",
    input: { goal: "A report", check: "false" },
    effects: ["external"],
    waitSeconds: 0,
  };
  const { attemptId } = await alpha.operator.call("delegate", order);
  const approved = [];
  await soon(async () => {
    for (const { id, action } of await beta.operator.call("list_inbox", {})) {
      await beta.operator.call("approve", { id });
      approved.push(action);
    }
    return (await alpha.operator.call("await_delegation", { attemptId, waitSeconds: 0 })).status;
  }).not.toBe("pending");
  const outcome = await alpha.operator.call("await_delegation", { attemptId });
  expect(outcome).toMatchObject({ status: "succeeded", result: { goal: "A report" } });
  expect(approved).not.toEqual([]);
  expect(project.git("show", `${outcome.result.branch}:report.txt`)).toBe("done");
});
