import { issueCredential, models } from "../../dist/index.js";
import { demoFeature } from "../support/demo-feature.ts";
import { startModelServer } from "../support/model-server.ts";
import { startProject } from "../support/project.ts";

export const hello = { messages: [{ role: "user", text: "Hello" }] };

/** A clock that moves only when told, so that no window passes while a slow machine runs the test. */
export function stillClock() {
  let time = Date.now();
  return { now: () => time, advance: (ms) => (time += ms) };
}

/** A script whose requests stay in flight until `release` is called. */
export function heldReplies(reply) {
  let release;
  const released = new Promise((resolve) => {
    release = resolve;
  });
  return { script: () => released.then(() => reply), release };
}

/** A node whose default model is a scripted server, and a way to make runs of the agent `coder` that may use it. */
export async function startWithModel(script, { provider, model, config, files, env, now } = {}) {
  const server = await startModelServer(script);
  const { runs, features } = demoFeature();
  const node = await startProject({
    features,
    files,
    env,
    now,
    config: {
      roles: { staff: { allow: ["look", "read_labelled", "send"], ask: ["wipe"] } },
      agents: { coder: { roles: ["staff"] } },
      models: { default: server.model(provider, model) },
      ...config,
    },
  });
  const principal = { kind: "agent", name: "coder" };
  const asker = async (terms = { principal }) => {
    const credential = await node.kernel.commit((tx) => issueCredential(tx, { usesModels: true, ...terms }));
    return { as: { credential }, via: "test" };
  };
  return { node, server, features, runs, principal, asker, models: node.kernel.use(models) };
}
