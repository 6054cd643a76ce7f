import type { Cancellation } from "../../platform/cancellation.ts";
import { isObject, type JsonObject } from "../../protocols/json.ts";
import type { Message, RequestId } from "../../protocols/mcp.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { type Asker, Attribution } from "./attribution.ts";
import { type Target, type Wire, WireError } from "./wire.ts";

/** The SDK's own requests count up from zero on the same connection. */
const FIRST_ID = 1_000_000;

export interface CallOptions {
  readonly asker?: Asker;
  readonly cancellation?: Cancellation;
  readonly headers?: Readonly<Record<string, string>>;
}

interface Pending {
  readonly asker: Asker | undefined;
  /** When the server last showed a sign of life for it. */
  heardAt: number;
  resolve(result: JsonObject): void;
  reject(error: Error): void;
  drop?(): void;
  unlink?(): void;
  ended?(abandoned: boolean): void;
}

/** The requests that one connection has open. Each ends once: by its answer, a failure, its timeout or its caller. */
export class Requests {
  readonly attribution = new Attribution();
  /** Over 2026 HTTP, closing a request's stream is the cancellation. */
  cancelsByClosing = false;
  readonly #target: Target;
  readonly #wire: Wire;
  /** Not a `Map`, for the reason given at `Slots`. */
  readonly #pending: Record<RequestId, Pending> = Object.create(null);
  readonly #watch: NodeJS.Timeout;
  #nextId = FIRST_ID;
  #lost: string | undefined;

  constructor(target: Target, wire: Wire) {
    this.#target = target;
    this.#wire = wire;
    this.#watch = setInterval(() => this.#timeOut(), Math.min(1000, target.settings.timeout)).unref();
  }

  /** Why the connection takes no more requests. */
  get lost(): string | undefined {
    return this.#lost;
  }

  get isIdle(): boolean {
    return Object.keys(this.#pending).length === 0;
  }

  send(method: string, params: JsonObject, { asker, cancellation, headers }: CallOptions): Promise<JsonObject> {
    return new Promise((resolve, reject) => {
      if (this.#lost) throw new WireError(this.#lost, false);
      if (cancellation?.cancelled) throw new AmbitError("cancelled", "The call was cancelled.");
      const id = this.#nextId++;
      const pending: Pending = { asker, heardAt: Date.now(), resolve, reject };
      this.#pending[id] = pending;
      pending.ended = asker && this.attribution.began(asker);
      const sent = asker?.link.progress
        ? { ...params, _meta: { ...(params._meta as JsonObject), progressToken: id } }
        : params;
      pending.drop = this.#wire.send({ jsonrpc: "2.0", id, method, params: sent }, headers);
      pending.unlink = cancellation?.onCancel(() =>
        this.#abandon(id, new AmbitError("cancelled", "The call was cancelled. It may have had an effect.")),
      );
    });
  }

  /** The caller that a message is for: by the stream that it came on, or else if only one run can be meant. */
  askerOf(related: RequestId | undefined): Asker | undefined {
    return related === undefined ? this.attribution.current() : this.#pending[related]?.asker;
  }

  /** Takes an answer to one of these requests, and says whether the message was one. */
  settle({ id, method, result, error }: Message): boolean {
    if (method !== undefined || typeof id !== "number" || id < FIRST_ID) return false;
    const pending = this.#take(id);
    if (isObject(result)) pending?.resolve(result);
    else {
      const text = this.#target.secrets.redact(String(error?.message ?? "The answer had no result."));
      const details = { rpcCode: error?.code, rpcData: error?.data };
      pending?.reject(new AmbitError("upstream_error", text, { status: 502, details }));
    }
    return true;
  }

  progress({ progressToken, progress, total, message }: JsonObject): void {
    const pending = typeof progressToken === "number" ? this.#pending[progressToken] : undefined;
    if (!pending || typeof progress !== "number") return;
    pending.heardAt = Date.now();
    pending.asker?.link.progress?.({
      progress,
      total: typeof total === "number" ? total : undefined,
      message: typeof message === "string" ? message : undefined,
    });
  }

  fail(id: RequestId, error: WireError): void {
    this.#take(id, error.delivered)?.reject(error);
  }

  lose(reason: string): void {
    this.#lost = reason;
    clearInterval(this.#watch);
    // Over HTTP each request has its own stream, and its own answer says whether it was turned away.
    for (const [id, { drop }] of Object.entries(this.#pending))
      if (!drop) this.#take(id)?.reject(new WireError(reason, true));
  }

  #take(id: RequestId, abandoned = false): Pending | undefined {
    const pending = this.#pending[id];
    delete this.#pending[id];
    pending?.unlink?.();
    pending?.ended?.(abandoned);
    return pending;
  }

  #abandon(id: RequestId, error: Error): void {
    const pending = this.#take(id, true);
    if (!pending) return;
    if (!this.cancelsByClosing || !pending.drop)
      this.#wire.send({ jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId: id } });
    pending.drop?.();
    pending.reject(error);
  }

  #timeOut(): void {
    const { timeout } = this.#target.settings;
    for (const [id, { heardAt }] of Object.entries(this.#pending)) {
      if (Date.now() - heardAt >= timeout)
        this.#abandon(Number(id), new WireError(`It gave no answer in ${timeout} ms (its timeout setting).`, true));
    }
  }
}
