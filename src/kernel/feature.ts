import type { IncomingMessage, ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import type { Migrations } from "../platform/store/migrate.ts";
import type { Store } from "../platform/store/store.ts";
import type { Action } from "./action.ts";
import type { Config, ConfigLoader } from "./config/load.ts";
import type { Settings } from "./config/settings.ts";
import type { Core } from "./core.ts";
import type { Check } from "./gate/checks.ts";
import type { Gate } from "./gate/gate.ts";
import type { Caller } from "./identity/caller.ts";
import type { Presented } from "./identity/identity.ts";
import type { DecisionHandler } from "./inbox/inbox.ts";
import type { Step } from "./log/committer.ts";
import type { ResourceProvider } from "./resources.ts";
import type { RouteContext, Routes } from "./routes.ts";

/** All that a feature is given. */
export interface Kernel extends Core {
  readonly gate: Gate;
  readonly loader: ConfigLoader;
  /** What every feature contributed. Complete once the node is starting. */
  readonly parts: readonly Parts[];
  /** Where the node listens. Set before any `start`. */
  url: string;
  /** A step outside any action, such as a job's bookkeeping. Inside an action use `call.commit`. */
  commit<T>(step: Step<T>): Promise<T>;
  /** The node's one instance of a service. */
  use<Api>(service: Feature<Api>): Api;
  /** Repeats `task` until the node stops, never twice at once. Failures go to the logger. */
  every(ms: number, name: string, task: () => unknown): void;
  /** The node's own latest structured messages. */
  recentMessages(): Record<string, unknown>[];
}

/** One line of `ambit doctor`. */
export interface Finding {
  readonly subject: string;
  readonly status: "ok" | "warning" | "error";
  /** What is so and, if it is not well, what to do. */
  readonly message: string;
}

/** A handler on Node's own request and response, for a hot path. The caller is already authenticated. */
export type Endpoint = (
  request: IncomingMessage,
  response: ServerResponse,
  as: Presented,
  caller: Caller,
) => Promise<void>;

/** What a feature adds to a node. */
export interface Parts {
  readonly actions?: readonly Action[];
  readonly checks?: readonly Check[];
  /** By inbox item kind. */
  readonly decisions?: Readonly<Record<string, DecisionHandler>>;
  readonly resources?: ResourceProvider;
  /** Routes of a wire protocol. They answer only a caller with a token, and call the gate like everyone else. */
  routes?(app: Routes): void;
  /** Routes that need no token. `as` is the token's holder if one was sent, and otherwise the anonymous public. */
  publicRoutes?(app: Routes): void;
  /** Another way to authenticate on any route, for a request with this header and no token. It may read the body. */
  readonly signedRequests?: { readonly header: string; identify(c: RouteContext): Promise<Presented> };
  /** By exact path. */
  readonly endpoints?: Readonly<Record<string, Endpoint>>;
  /** WebSocket handshakes, by exact path. `Host` and `Origin` are checked; authentication is the handler's job. */
  readonly upgrades?: Readonly<Record<string, (request: IncomingMessage, socket: Duplex, head: Buffer) => void>>;
  /** The node is ready once every `start` has resolved. */
  start?(): void | Promise<void>;
  /** Another configuration is now in force. `ambit apply` waits for this, but calls do not. */
  reconfigure?(): void | Promise<void>;
  /** Lines that `ambit apply` shows about a configuration before it is applied. */
  preview?(proposed: Config): Promise<readonly string[]>;
  /** Runs in reverse order, after the gate has drained. The store is still open. */
  stop?(): void | Promise<void>;
  health?(): readonly Finding[] | Promise<readonly Finding[]>;
}

/** A feature, a surface or (with an `api` for others to `use`) a service. */
export interface Feature<Api = unknown> {
  readonly name: string;
  readonly settings?: Settings;
  readonly migrations?: Migrations;
  /** Runs before any migration, and only reads. It throws `newer_store` if a library's own tables are too new. */
  checkStore?(store: Store): Promise<void>;
  /** Only wires things up. Work belongs in `start`, and heavy libraries load on first use. */
  create(kernel: Kernel): Parts & { readonly api?: Api };
}
