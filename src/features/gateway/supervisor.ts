import { Cancellation } from "../../platform/cancellation.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import { connect } from "./connect.ts";
import type { Connection, ConnectionEvents } from "./connection.ts";
import type { CallOptions } from "./requests.ts";
import { type Target, WireError } from "./wire.ts";

const LONGEST_BACK_OFF_MS = 30_000;
/** A connection that lasted this long starts the back-off afresh. */
const STABLE_MS = 10_000;
/** A call waits for a restart that is due this soon. */
const WORTH_WAITING_MS = 1000;

export interface SupervisorEvents extends Omit<ConnectionEvents, "lost"> {
  /** Runs before any call uses a new connection. */
  connected(connection: Connection): Promise<void>;
}

/** Keeps one connection to a server open, restarting it with back-off. */
export class Supervisor {
  state: "starting" | "ready" | "down" = "starting";
  /** Why it is not ready, or last was not. */
  problem: string | undefined;
  restarts = 0;
  usedAt = Date.now();
  connection: Connection | undefined;
  /** The latest try. It never rejects. */
  attempt: Promise<void>;
  readonly #target: Target;
  readonly #events: SupervisorEvents;
  readonly #stopped = new Cancellation();
  readonly #subscribed = new Set<string>();
  #failures = 0;
  #readyAt = 0;
  #retry: { timer: NodeJS.Timeout; at: number } | undefined;

  constructor(target: Target, events: SupervisorEvents) {
    this.#target = target;
    this.#events = events;
    this.attempt = this.#start();
  }

  /** A request that the server turned away unread is sent once more, on a new connection. No other is. */
  async request(method: string, params: JsonObject, options: CallOptions, effectful: boolean): Promise<JsonObject> {
    this.usedAt = Date.now();
    for (let tries = 1; ; tries++) {
      try {
        return await (this.connection ?? (await this.#ready())).request(method, params, options);
      } catch (error) {
        if (!(error instanceof WireError)) throw error;
        if (!error.delivered && tries === 1) continue;
        if (!error.delivered || !effectful) throw this.#unavailable(error.message);
        const message = `The server "${this.#target.name}" did not answer, and the call may have had an effect. Check before repeating it.`;
        throw new AmbitError("outcome_unknown", this.#target.secrets.redact(`${message} ${error.message}`), {
          status: 502,
        });
      }
    }
  }

  async subscribe(uri: string): Promise<void> {
    if (!this.#subscribed.has(uri)) await (await this.#ready()).subscribe(uri);
    this.#subscribed.add(uri);
  }

  async stop(): Promise<void> {
    this.#stopped.cancel();
    clearTimeout(this.#retry?.timer);
    this.#retry = undefined;
    await this.attempt;
    await this.connection?.close();
  }

  #unavailable(reason = ""): AmbitError {
    const message = `The server "${this.#target.name}" is not available. Try again later. ${reason}`;
    return new AmbitError("upstream_unavailable", this.#target.secrets.redact(message.trim()), { status: 503 });
  }

  async #ready(): Promise<Connection> {
    if (this.#retry && this.#retry.at - Date.now() <= WORTH_WAITING_MS) this.#restart();
    await this.attempt;
    if (!this.connection) throw this.#unavailable(this.problem);
    return this.connection;
  }

  #restart(): void {
    clearTimeout(this.#retry?.timer);
    this.#retry = undefined;
    this.restarts++;
    this.attempt = this.#start();
  }

  async #start(): Promise<void> {
    let connection: Connection | undefined;
    const lost = (reason: string): void => {
      if (!connection || this.connection !== connection) return;
      if (Date.now() - this.#readyAt > STABLE_MS) this.#failures = 0;
      this.#down(reason);
      void connection.retire();
    };
    let unlink: (() => void) | undefined;
    try {
      connection = await connect(this.#target, { ...this.#events, lost }, this.#stopped);
      unlink = this.#stopped.onCancel(() => void connection?.close());
      await this.#events.connected(connection);
      await Promise.allSettled([...this.#subscribed].map((uri) => connection?.subscribe(uri)));
      if (connection.isLost) throw new Error("It closed the connection at once.");
      [this.connection, this.state, this.#readyAt] = [connection, "ready", Date.now()];
    } catch (error) {
      await connection?.close();
      const cause = error instanceof TypeError && error.cause ? ` (${messageOf(error.cause)})` : "";
      this.#down(messageOf(error) + cause);
    } finally {
      unlink?.();
    }
  }

  #down(reason: string): void {
    const { logger, name, secrets } = this.#target;
    const problem = secrets.redact(reason);
    [this.connection, this.state] = [undefined, "down"];
    if (this.#stopped.cancelled) return;
    if (problem !== this.problem) logger?.warn({ server: name, problem }, "A server is down");
    this.problem = problem;
    const wait = Math.min(LONGEST_BACK_OFF_MS, 250 * 2 ** this.#failures++);
    this.#retry = { timer: setTimeout(() => this.#restart(), wait), at: Date.now() + wait };
  }
}
