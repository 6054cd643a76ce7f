/** A worker is a replica that runs tasks and no other job. It listens only on loopback, for its own runs. */
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Feature, Kernel } from "../kernel/feature.ts";
import { homeFor } from "../platform/home.ts";
import { AmbitError } from "../protocols/problem.ts";
import { Clone, remoteOf } from "../services/tasks/enclaves/exchange.ts";
import { tasks } from "../services/tasks/index.ts";
import { type AmbitNode, type NodeOptions, startNode } from "./node.ts";

/** Others take a worker for dead after 30 s of silence. It ends its runs before that, so none overlaps its successor. */
const CUT_OFF_MS = 20_000;

async function requireRemote(kernel: Kernel): Promise<void> {
  const remote = remoteOf(kernel);
  if (!remote) throw new AmbitError("no_remote", "Workers need tasks.remote in the applied configuration.");
  await new Clone(kernel, (await kernel.use(tasks).enclaves.locate()).repository, remote).check();
}

function workerMode(slots: number): Feature {
  return {
    name: "worker",
    create(kernel) {
      const interrupt = kernel.use(tasks).dedicate(slots);
      let heardAt = kernel.now();
      return {
        start() {
          kernel.every(2000, "contact", async () => {
            heardAt = await kernel.commit(({ now }) => now).catch(() => heardAt);
          });
          kernel.every(1000, "cut off", () => kernel.now() - heardAt > CUT_OFF_MS && interrupt());
        },
      };
    },
  };
}

/** Resolves once the worker takes tasks. What it lacks is named before it takes any. */
export function startWorker({
  slots,
  ...options
}: Omit<NodeOptions, "host" | "port" | "beforeStart"> & { slots: number }): Promise<AmbitNode> {
  const { env = process.env, configFile, features = [] } = options;
  const home = homeFor(dirname(configFile), env);
  if (!env.AMBIT_DATABASE_URL) throw new AmbitError("no_database", "Set AMBIT_DATABASE_URL to the node's PostgreSQL.");
  if (!existsSync(join(home, "master.key")))
    throw new AmbitError("bad_key", `Copy master.key and secrets/ from the node's state folder to ${home}.`);
  return startNode({
    ...options,
    port: 0,
    features: [...features, workerMode(slots)],
    beforeStart: (_, kernel) => requireRemote(kernel),
  });
}
