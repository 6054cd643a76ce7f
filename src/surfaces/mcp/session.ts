import { randomUUID } from "node:crypto";
import type { Cancellation } from "../../platform/cancellation.ts";
import { Slots } from "../../platform/slots.ts";
import type { JsonObject } from "../../protocols/json.ts";
import type { Message, RequestId } from "../../protocols/mcp.ts";

/** What the fast path needs of a 2025 session. It holds no rights: each request is authenticated, and must be its run's. */
export class Session {
  readonly id = randomUUID();
  readonly run: string;
  capabilities: JsonObject = {};
  logLevel = "info";
  usedAt = Date.now();
  readonly calls = new Slots<{ id: unknown; cancellation: Cancellation }>();
  /** Takes the client's answer to a question put on a call's stream. */
  readonly questions = new Map<RequestId | undefined, (answer: Message) => void>();

  constructor(run: string) {
    this.run = run;
  }
}
