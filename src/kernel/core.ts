import type { Environment } from "../platform/home.ts";
import type { Keys } from "../platform/keys.ts";
import type { Logger } from "../platform/logger.ts";
import type { Processes } from "../platform/processes.ts";
import type { Secrets } from "../platform/secrets.ts";
import type { Store } from "../platform/store/store.ts";
import type { Catalog } from "./catalog.ts";
import type { Changes } from "./changes.ts";
import type { Config } from "./config/load.ts";
import type { Controls } from "./controls.ts";
import type { Checks } from "./gate/checks.ts";
import type { Identity } from "./identity/identity.ts";
import type { Inbox } from "./inbox/inbox.ts";
import type { Permits } from "./inbox/permits.ts";
import type { Checkpoints } from "./log/checkpoints.ts";
import type { Committer } from "./log/committer.ts";
import type { LogReader } from "./log/reader.ts";
import type { Recovery } from "./log/recovery.ts";

/** What the composition root hands to the kernel. */
export interface World {
  /** The state folder. */
  readonly home: string;
  readonly configFile: string;
  /** The node's environment. Read it here, never from `process.env`. */
  readonly env: Environment;
  readonly keys: Keys;
  readonly secrets: Secrets;
  readonly logger: Logger;
  readonly store: Store;
  readonly processes: Processes;
  now(): number;
}

/** The kernel's mechanisms, which the gate is made from. */
export interface Core extends World {
  /** The configuration in force. */
  readonly config: Config;
  /** Whether calls that came with no trace context start one. */
  tracing: boolean;
  readonly catalog: Catalog;
  readonly changes: Changes;
  readonly checks: Checks;
  readonly committer: Committer;
  readonly controls: Controls;
  readonly identity: Identity;
  readonly inbox: Inbox;
  readonly permits: Permits;
  readonly log: LogReader;
  readonly checkpoints: Checkpoints;
  readonly recovery: Recovery;
}
