import { readFileSync } from "node:fs";
import { join } from "node:path";
import { defineAction, z } from "../../dist/index.js";
import { ROOT } from "../support/programs.ts";
import { startProject } from "../support/project.ts";

export const example = (name) => readFileSync(join(ROOT, "examples/policies", `${name}.cedar`), "utf8");

const tool = (name, more) =>
  defineAction({
    name,
    group: "tools",
    description: name,
    actionType: "Act",
    effect: "act",
    input: z.looseObject({}),
    run: () => "ran",
    ...more,
  });

export const tools = {
  name: "tools",
  create: () => ({
    actions: [
      ...["files__write_file", "shell__run", "github__push_files"].map((name) => tool(name)),
      tool("payments__refund", { cost: ({ fee = 0 }) => ({ calls: 1, usd: fee }) }),
      tool("db__drop", { destructive: true }),
      tool("web__fetch", { effect: "read", run: (_, call) => call.holds({ labels: ["untrusted"], readers: [] }) }),
    ],
  }),
};

export const BASE = {
  roles: { staff: { allow: ["@tools"] }, leads: { inherits: ["staff"] } },
  agents: { coder: { roles: ["staff"], budget: { usdPerDay: 100 } }, lead: { roles: ["leads"] } },
  approvals: { holdSeconds: 0, notify: false },
};

/** `ran`, or the code of the refusal. */
export const attempt = (client, action, input = {}) => client.call(action, input).catch(({ code }) => code);

export async function withPolicy(text, { config, ...options } = {}) {
  const node = await startProject({
    config: { ...BASE, policies: ["policy.cedar"], ...config },
    files: { "policy.cedar": text },
    features: [tools],
    ...options,
  });
  const coder = await node.agent("coder");
  return { node, coder, tried: (action, input) => attempt(coder, action, input) };
}
