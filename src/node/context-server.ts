/** An embedded node in the shape of the Graph Context Protocol's server: states, hooks, transports and a directory. */
import { postEnvelope } from "../client/gcp/remote.ts";
import { createHttpTransport, createWebSocketTransport, type Transport } from "../client/gcp/transports.ts";
import type { Role } from "../protocols/gcp/graph.ts";
import type { Envelope } from "../protocols/gcp/wire.ts";
import type { JsonObject } from "../protocols/json.ts";
import { AmbitError } from "../protocols/problem.ts";
import type { AmbitNode, NodeOptions } from "./node.ts";

export type ServerState = "idle" | "starting" | "ready" | "draining" | "stopping" | "stopped" | "failed";
export type Phase = "before-start" | "start" | "ready" | "before-stop" | "stop" | "after-stop";

export interface ServerOptions {
  readonly id: string;
  /** The target that `send` takes for this node. */
  readonly localNodeId: string;
  /** How long running calls get to finish. */
  readonly shutdownTimeoutMs?: number;
  readonly metadata?: JsonObject;
}

export interface ServerDependencies extends NodeOptions {
  /** HTTP and WebSocket by default. */
  readonly transports?: readonly Transport[];
}

/** An entry of the directory: somebody outside, and the way to them. It grants nothing here. */
export interface ExternalAgent {
  readonly id: string;
  /** Messages with this target, or with its id, go to it. */
  readonly nodeId: string;
  readonly role?: Role;
  readonly capabilities: readonly string[];
  /** By default `websocket` for a `ws:` or `wss:` endpoint, and otherwise `http`. */
  readonly transportId?: string;
  readonly connectionId?: string;
  readonly endpoint?: string;
  readonly status: "registered" | "connected" | "disconnected";
  readonly metadata: JsonObject;
}

const ROUTE = "http://localhost/api/gcp";

export class GraphContextServer {
  state: ServerState = "idle";
  /** Set while the node runs. */
  node: AmbitNode | undefined;
  readonly options: ServerOptions;
  readonly transports: readonly Transport[];
  readonly #dependencies: NodeOptions;
  readonly #hooks: { readonly phase: Phase; readonly name: string; run(): unknown }[] = [];
  readonly #agents = new Map<string, ExternalAgent>();
  #starting: Promise<void> | undefined;
  #stopping: Promise<void> | undefined;

  constructor(options: ServerOptions, { transports, ...dependencies }: ServerDependencies) {
    this.options = options;
    this.transports = transports ?? [createHttpTransport(), createWebSocketTransport()];
    this.#dependencies = { port: 0, ...dependencies };
  }

  /** Hooks of a phase run one after another, in the order added. */
  addHook(phase: Phase, name: string, run: () => unknown): this {
    this.#hooks.push({ phase, name, run });
    return this;
  }

  registerAgent(agent: Pick<ExternalAgent, "id" | "nodeId"> & Partial<ExternalAgent>): void {
    this.#agents.set(agent.id, { capabilities: [], status: "registered", metadata: {}, ...agent });
  }

  unregisterAgent(id: string): boolean {
    return this.#agents.delete(id);
  }

  /** The directory, or those in it who have a capability. */
  listAgents(capability?: string): ExternalAgent[] {
    return [...this.#agents.values()].filter(({ capabilities }) => !capability || capabilities.includes(capability));
  }

  /** If a hook or the node fails, all that was started is stopped and the state is `failed`. A server starts once. */
  start(): Promise<void> {
    this.#starting ??= this.#start();
    return this.#starting;
  }

  /** Refuses new requests, lets running ones finish, and stops. A failing hook is thrown after the node has stopped. */
  stop(): Promise<void> {
    if (!this.#starting) return Promise.resolve();
    this.#stopping ??= this.#starting.then(
      () => this.#stop(),
      () => {},
    );
    return this.#stopping;
  }

  /** Delivers to the external agent that is the target, or else to this node, and gives the reply. */
  async send(message: Envelope): Promise<Envelope> {
    if (this.state !== "ready") throw new AmbitError("unavailable", `The server is ${this.state}.`);
    const { target } = message.header;
    const others = target === this.options.localNodeId ? [] : this.listAgents();
    const agent = others.find(({ id, nodeId }) => id === target || nodeId === target);
    if (!agent)
      return postEnvelope(message, { url: ROUTE, fetchImpl: (url, init) => this.fetch(new Request(url, init)) });
    const { endpoint, transportId = endpoint?.startsWith("ws") ? "websocket" : "http" } = agent;
    const transport = this.transports.find(({ id }) => id === transportId);
    if (!transport || !endpoint)
      throw new AmbitError("unreachable", `There is no way to ${agent.id}.`, { status: 502 });
    let status: ExternalAgent["status"] = "disconnected";
    try {
      const reply = await transport.send(message, endpoint);
      status = "connected";
      return reply;
    } finally {
      if (this.#agents.get(agent.id) === agent) this.#agents.set(agent.id, { ...agent, status });
    }
  }

  /** Every route of the node. */
  async fetch(request: Request): Promise<Response> {
    if (this.state === "ready" && this.node) return this.node.fetch(request);
    return Response.json({ error: `The server is ${this.state}.`, code: "lifecycle-error" }, { status: 500 });
  }

  async #start(): Promise<void> {
    this.state = "starting";
    try {
      await this.#run("before-start");
      const { startNode } = await import("./node.ts");
      this.node = await startNode(this.#dependencies);
      await Promise.all(this.transports.map((transport) => transport.start()));
      await this.#run("start");
      this.state = "ready";
      await this.#run("ready");
    } catch (error) {
      await this.#halt(0);
      this.state = "failed";
      throw error;
    }
  }

  async #stop(): Promise<void> {
    this.state = "draining";
    try {
      await this.#run("before-stop").finally(() => this.#halt(this.options.shutdownTimeoutMs));
      this.state = "stopping";
      await this.#run("stop");
      this.state = "stopped";
      await this.#run("after-stop");
    } catch (error) {
      this.state = "failed";
      throw error;
    }
  }

  async #halt(graceMs: number | undefined): Promise<void> {
    await Promise.all([this.node?.stop(graceMs), ...this.transports.map((transport) => transport.stop())]);
    this.node = undefined;
  }

  async #run(phase: Phase): Promise<void> {
    for (const hook of this.#hooks.filter((each) => each.phase === phase)) {
      try {
        await hook.run();
      } catch (cause) {
        throw new AmbitError("hook_failed", `The ${phase} hook "${hook.name}" failed.`, { status: 500, cause });
      }
    }
  }
}

export function createGraphContextServer(options: ServerOptions, dependencies: ServerDependencies): GraphContextServer {
  return new GraphContextServer(options, dependencies);
}

/** GCP's route alone, to mount at any path of an application. The application's own server checks `Host` and `Origin`. */
export function createFetchHandler({
  server,
}: {
  readonly server: GraphContextServer;
}): (request: Request) => Promise<Response> {
  return (request) => {
    const { method, body, signal } = request;
    const headers = new Headers(request.headers);
    for (const name of ["host", "origin"]) headers.delete(name);
    return server.fetch(new Request(ROUTE, { method, headers, body, signal, duplex: "half" } as RequestInit));
  };
}
