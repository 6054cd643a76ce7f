// A repository with one merged workflow, a history of ended ones, and a long plan that waits for approval.
import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { stringify } from "yaml";

const planOf = (size) => ({
  goal: "Move every service to the new logger",
  tasks: Array.from({ length: size }, (_, n) => ({
    id: `service-${n}`,
    prompt: `Replace console.log in services/${n} with the logger.\nKeep each message's wording, and update the tests.\n`,
    check: `npm test -- services/${n}`,
    needs: n < 5 ? [] : [`service-${n - 5}`, `service-${n >> 1}`],
  })),
});

export default {
  usual: 100,
  unit: "tasks in a plan, workflows so far, and hundreds of lines of output",
  project: () => ({
    config: {
      runners: { sh: { command: "sh", sandbox: false } },
      roles: { lead: { allow: ["@workflows", "@checkpoints", "@enclaves"] } },
      agents: { bench: { roles: ["lead"] } },
    },
  }),
  async seed({ size, node, agent }) {
    const { operator, folder: cwd, env } = node;
    const commit = "git -c user.name=Bench -c user.email=bench@ambit.invalid commit -qm Start";
    execFileSync("sh", ["-c", `git init -q -b main && git add -A && ${commit}`], { cwd, env });
    for (let made = 0; made < size; made += 10) {
      const ended = async () =>
        agent.call("cancel_workflow", { id: (await agent.call("start_workflow", { plan: planOf(3) })).id });
      await Promise.all(Array.from({ length: 10 }, ended));
    }
    const tasks = [
      { id: "table", prompt: `seq ${size * 100} | sed 's/$/ rows were written to the table/' | tee table.txt` },
    ];
    const { id: merged, branch } = await operator.call("start_workflow", { plan: { tasks }, approve: true });
    while (!(await operator.call("get_workflow", { id: merged })).finished) await sleep(20);
    const planFile = { name: "plan.yaml", text: stringify(planOf(size)) };
    const { id } = await agent.call("start_workflow", { planFile });
    const [task] = await operator.call("list_tasks", { group: merged });
    return { id, merged, branch, planFile, size, task: task.id };
  },
  actions: [
    { name: "list_workflows", check: (all) => all.length === 50 },
    { name: "get_workflow", input: (_, { id }) => ({ id }), check: ({ tasks }, { size }) => tasks.length === size },
    {
      name: "workflow_diff",
      as: "operator",
      input: (_, { merged }) => ({ id: merged }),
      check: ({ diff }) => diff.includes("+1 rows"),
    },
    { name: "list_enclaves", check: Array.isArray },
    { name: "work_stats", as: "operator", check: ({ tasks }) => tasks.succeeded === 1 },
  ],
  commands: [
    { args: ["workflow", "list"] },
    { title: "ambit workflow show", args: (_, { id }) => ["workflow", "show", id] },
    { title: "ambit task output", args: (_, { task }) => ["task", "output", task] },
    { title: "ambit why", args: (_, { branch }) => ["why", branch] },
    { title: "ambit checkpoint create", args: (_, { id }) => ["checkpoint", "create", id] },
  ],
  routes: [
    { title: "GET /workflows/ID/graph", path: (_, { id }) => `/workflows/${id}/graph` },
    { title: "start a plan in YAML", path: "/api/actions/start_workflow", body: (_, { planFile }) => ({ planFile }) },
  ],
  pages: [
    { path: "/workflows", shows: "Move every service" },
    { title: "A workflow's page", path: (_, { id }) => `/workflows?id=${id}`, shows: "service-0" },
  ],
};
