import type { Transport } from "@modelcontextprotocol/client";
import type { Logger } from "../../platform/logger.ts";
import type { Processes } from "../../platform/processes.ts";
import type { Secrets } from "../../platform/secrets.ts";
import type { Message, RequestId } from "../../protocols/mcp.ts";
import type { Login } from "./login.ts";
import type { ServerSettings } from "./settings.ts";

/** One server, and what is needed to reach it. */
export interface Target {
  readonly name: string;
  readonly settings: ServerSettings;
  /** The project's folder. */
  readonly folder: string;
  /** For a run's own instance: its working folder, and its one root. */
  readonly root?: string;
  readonly maxBytes: number;
  readonly processes: Processes;
  readonly secrets: Secrets;
  readonly logger?: Logger;
  /** The OAuth login for the server's URL, once that is filled in. */
  loginAt?(url: string): Login;
}

/** Fills in secrets, and the `${workspaceFolder}` of editors' files. */
export function expand({ secrets, root, folder }: Target, text: string): string {
  return text
    .split("${workspaceFolder}")
    .map((part) => secrets.expand(part))
    .join(root ?? folder);
}

export function expandAll(target: Target, values: Readonly<Record<string, string>>): Record<string, string> {
  return Object.fromEntries(Object.entries(values).map(([name, value]) => [name, expand(target, value)]));
}

/** Why a request has no answer. `delivered` is false only where the server certainly did not act on it. */
export class WireError extends Error {
  readonly delivered: boolean;

  constructor(message: string, delivered: boolean) {
    super(message);
    this.delivered = delivered;
  }
}

export interface WireEvents {
  /** `related` is the request on whose stream the message came. */
  message(message: Message, related?: RequestId): void;
  failed(id: RequestId, error: WireError): void;
  /** The connection is of no further use. */
  lost(reason: string): void;
}

/** The SDK's client shakes hands over `transport`. Calls skip it, and go through `send`. */
export interface Wire {
  readonly transport: Transport;
  /** May give a function that drops the request's stream. */
  send(message: Message, headers?: Readonly<Record<string, string>>): (() => void) | undefined;
  close(): Promise<void>;
}

/** Sends through an SDK transport, for what is too rare to need a faster way. */
export function sendThrough(transport: Transport, events: WireEvents, message: Message): undefined {
  transport.send(message as never).catch((error: Error) => {
    if (message.method && message.id !== undefined) events.failed(message.id, new WireError(error.message, true));
  });
}
