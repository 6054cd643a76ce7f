import { defineAction, z } from "../../dist/index.js";
import { startProject } from "../support/project.ts";

const TYPES = "observer planner executor arbiter archivist analyst coordinator reviewer tester deployer".split(" ");

/** One agent of each type, named for it and granted everything. */
export const EVERYONE = {
  roles: { all: { allow: ["*"] } },
  agents: { ...Object.fromEntries(TYPES.map((type) => [type, { type, roles: ["all"] }])), nobody: {} },
  approvals: { holdSeconds: 0, notify: false },
};

export const PLAN = { goal: "Ship it", steps: [{ action: "Write the change", rationale: "It is the goal" }] };

/** Adds the protocol's requests to a client. Each gives the reply's body, with its `status` as `http`. */
export function speaking(client) {
  const send = async (path, body) => {
    const response = await client.http(path, { body });
    return { ...(await response.json()), http: response.status };
  };
  const context = (body = {}) => send("/context", body);
  const traverse = async (affordanceId, parameters, contextId) =>
    send("/traverse", { contextId: contextId ?? (await context()).id, affordanceId, parameters });
  return Object.assign(client, { send, context, traverse });
}

/** A node with a few tools. `ran` lists each of their executions. */
export async function startBroker(config = {}, options = {}) {
  const ran = [];
  const tool = (name, more = {}) =>
    defineAction({
      name,
      group: "ops",
      description: name,
      actionType: "Act",
      effect: "act",
      input: z.looseObject({}),
      failed: ({ isError }) => isError === true,
      ...more,
      async run(input, call) {
        ran.push([name, input]);
        more.run?.(input, call);
        await options.meanwhile?.();
        return { isError: input.fail, done: name };
      },
    });
  const secret = {
    effect: "read",
    actionType: "Observe",
    run: (_, call) => call.holds({ labels: ["confidential"], readers: [["cleared"]] }),
  };
  const actions = [tool("scale"), tool("reset"), tool("send", { egress: true }), tool("read_secret", secret)];
  const features = [{ name: "ops", create: () => ({ actions }) }];
  const node = await startProject({ config: { ...EVERYONE, ...config }, features, ...options });
  return { node, ran, features, as: async (name, terms) => speaking(await node.agent(name, terms)) };
}

export const idsOf = ({ affordances }) => affordances.map(({ id }) => id);
