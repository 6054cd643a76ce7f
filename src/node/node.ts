import { dirname, resolve } from "node:path";
import { OPERATOR } from "../kernel/config/core.ts";
import type { Feature, Kernel } from "../kernel/feature.ts";
import { unwrap } from "../kernel/gate/request.ts";
import { type Environment, homeFor, recordNode } from "../platform/home.ts";
import { Keys } from "../platform/keys.ts";
import { createDiagnostics } from "../platform/logger.ts";
import { Processes } from "../platform/processes.ts";
import { Secrets } from "../platform/secrets.ts";
import { openStore } from "../platform/store/open.ts";
import { AmbitError } from "../protocols/problem.ts";
import { createApp } from "../surfaces/http/app.ts";
import { createHttpServer, listen } from "../surfaces/http/server.ts";
import { assemble } from "./assemble.ts";
import { drainOf } from "./drain.ts";
import { FEATURES } from "./features.ts";

export interface NodeOptions {
  readonly configFile: string;
  /** Gives `AMBIT_HOME`, `AMBIT_PORT`, `AMBIT_DATABASE_URL` and values for `${NAME}`. The process's own by default. */
  readonly env?: Environment;
  readonly host?: string;
  /** Zero picks a free port. */
  readonly port?: number;
  /** An application's own features, besides the built-in ones. */
  readonly features?: readonly Feature[];
  /** Runs before any feature starts, with a way to call actions as the operator, such as `apply_config`. */
  beforeStart?(call: (action: string, input: unknown) => Promise<unknown>, kernel: Kernel): Promise<void>;
  now?(): number;
  /** Takes the node's structured messages, a JSON line each. Standard error by default. */
  output?(line: string): void;
}

export interface AmbitNode {
  readonly url: string;
  readonly operatorToken: string;
  readonly kernel: Kernel;
  /** The node's routes as a fetch handler. */
  fetch(request: Request): Response | Promise<Response>;
  /** Lets running calls finish for up to `graceMs`, then stops everything. */
  stop(graceMs?: number): Promise<void>;
}

function portIn({ AMBIT_PORT }: Environment): number | undefined {
  if (!AMBIT_PORT) return undefined;
  if (!/^\d+$/.test(AMBIT_PORT)) throw new AmbitError("cannot_listen", `AMBIT_PORT is "${AMBIT_PORT}", not a number.`);
  return Number(AMBIT_PORT);
}

/** Resolves once the node is ready: upstreams have had their first try and sources are indexed. */
export async function startNode(options: NodeOptions): Promise<AmbitNode> {
  const { env = process.env, now = Date.now, output = (line) => void process.stderr.write(line) } = options;
  const configFile = resolve(options.configFile);
  const home = homeFor(dirname(configFile), env);
  const keys = Keys.create(home);
  const secrets = new Secrets(home, keys, env);
  const diagnostics = createDiagnostics(env.AMBIT_LOG_LEVEL ?? "info", (line) => secrets.redactJson(line), output);
  const { logger } = diagnostics;
  const store = await openStore(home, env, "node");
  const processes = new Processes(home, env);
  processes.killOrphans();

  /** Undone from last to first, whether the node stops or fails to start. */
  const undo: ((graceMs: number) => unknown)[] = [() => store.close(), () => processes.stopAll()];
  let stopping: Promise<void> | undefined;
  const unwind = async (graceMs: number): Promise<void> => {
    for (const step of undo.toReversed()) {
      try {
        await step(graceMs);
      } catch (err) {
        logger.error({ err }, "A part of the node did not stop cleanly");
      }
    }
  };
  const stop = (graceMs = 5000): Promise<void> => (stopping ??= unwind(graceMs));

  try {
    const world = { home, configFile, env, keys, secrets, logger, store, processes, now };
    const { kernel, timers } = await assemble(world, [...FEATURES, ...(options.features ?? [])], diagnostics);
    await options.beforeStart?.(
      async (action, input) =>
        unwrap(await kernel.gate.call({ as: { credential: OPERATOR }, action, input, via: "start" })).result,
      kernel,
    );

    let becomeReady = (): void => {};
    const app = createApp(kernel);
    const server = createHttpServer(
      kernel,
      app,
      new Promise((resolve) => {
        becomeReady = resolve;
      }),
    );
    kernel.url = await listen(server, options.host ?? "127.0.0.1", options.port ?? portIn(env));
    // The record goes last: `ambit stop` returns once it has gone, and the next command may need the store.
    undo.unshift(recordNode(home, { url: kernel.url, pid: process.pid, configFile }));
    undo.push(
      () => server.close().closeAllConnections(),
      ...kernel.parts.map((part) => () => part.stop?.()),
      () => timers.stop(),
      (graceMs) => kernel.gate.close(graceMs),
    );
    if (store.shared) undo.push(drainOf(server));
    const failed = (await Promise.allSettled(kernel.parts.map(async (part) => part.start?.()))).find(
      (each) => each.status === "rejected",
    );
    if (failed) throw failed.reason;
    becomeReady();
    return {
      url: kernel.url,
      operatorToken: keys.operatorToken(),
      kernel,
      fetch: (request) => app.fetch(request),
      stop,
    };
  } catch (error) {
    await stop(0);
    throw error;
  }
}
