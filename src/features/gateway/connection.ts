import { pathToFileURL } from "node:url";
import { Client } from "@modelcontextprotocol/client";
import type { Cancellation } from "../../platform/cancellation.ts";
import { VERSION } from "../../platform/package.ts";
import { isObject, type JsonObject } from "../../protocols/json.ts";
import { CAPABILITY_FOR, META, type Message, MODERN_REVISION, type RequestId } from "../../protocols/mcp.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import { type Asker, Attribution } from "./attribution.ts";
import { type Target, type Wire, WireError, type WireEvents } from "./wire.ts";

const CLIENT_INFO = { name: "ambit", version: VERSION };
const HANDSHAKE_MS = 60_000;
/** The SDK's own requests count up from zero on the same connection. */
const FIRST_ID = 1_000_000;
const LIST_CHANGES = { toolsListChanged: true, promptsListChanged: true, resourcesListChanged: true };

export interface CallOptions {
  readonly asker?: Asker;
  readonly cancellation?: Cancellation;
  readonly headers?: Readonly<Record<string, string>>;
}

export interface ConnectionEvents {
  listChanged(): void;
  resourceUpdated(uri: string): void;
  lost(reason: string): void;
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

/** One live session with a server. Once lost it is never reused. */
export class Connection {
  capabilities: JsonObject = {};
  readonly #target: Target;
  readonly #events: ConnectionEvents;
  readonly #wire: Wire;
  readonly #client: Client;
  /** Not a `Map`, for the reason given at `Slots`. */
  readonly #pending: Record<RequestId, Pending> = Object.create(null);
  readonly #attribution = new Attribution();
  readonly #watch: NodeJS.Timeout;
  #toSdk: ((message: never) => void) | undefined;
  #modern = false;
  #nextId = FIRST_ID;
  #lost: string | undefined;

  constructor(
    target: Target,
    openWire: (target: Target, events: WireEvents) => Wire,
    era: "legacy" | "auto",
    events: ConnectionEvents,
  ) {
    this.#target = target;
    this.#events = events;
    // A server that is told of roots may put them in place of its own arguments, so only a run's own instance is.
    const capabilities = { elicitation: { form: {}, url: {} }, sampling: {}, ...(target.root && { roots: {} }) };
    this.#client = new Client(CLIENT_INFO, { capabilities, versionNegotiation: { mode: era } });
    if (target.root) this.#client.setRequestHandler("roots/list", () => this.#roots());
    this.#wire = openWire(target, {
      message: (message, related) => this.#receive(message, related),
      failed: (id, error) => this.#take(id, error.delivered)?.reject(error),
      lost: (reason) => this.#lose(reason),
    });
    this.#watch = setInterval(() => this.#timeOut(), Math.min(1000, target.settings.timeout)).unref();
  }

  get isLost(): boolean {
    return this.#lost !== undefined;
  }

  async handshake(): Promise<void> {
    const { transport } = this.#wire;
    try {
      await this.#client.connect(transport, { timeout: HANDSHAKE_MS });
    } catch (error) {
      throw this.#lost ? new Error(this.#lost, { cause: error }) : error;
    }
    this.#toSdk = transport.onmessage;
    transport.onmessage = (message) => this.#receive(message as Message);
    this.capabilities = this.#client.getServerCapabilities() ?? {};
    this.#modern = this.#client.getNegotiatedProtocolVersion() === MODERN_REVISION;
    // A server that has no list changes to report may refuse this, and is none the worse.
    if (this.#modern) await this.#client.listen(LIST_CHANGES, { timeout: 2000 }).catch(() => {});
  }

  async subscribe(uri: string): Promise<void> {
    await (this.#modern
      ? this.#client.listen({ resourceSubscriptions: [uri] })
      : this.request("resources/subscribe", { uri }));
  }

  /** Rejects with a `WireError`, or with an `AmbitError` if the server answered with an error or the caller went. */
  request(method: string, params: JsonObject, options: CallOptions = {}): Promise<JsonObject> {
    return this.#modern ? this.#converse(method, params, options) : this.#exchange(method, params, options);
  }

  async close(): Promise<void> {
    this.#lose("The connection was closed.");
    await this.#wire.close();
  }

  /** A 2026 server asks by answering `input_required`, and is then called again with the answers. */
  async #converse(method: string, params: JsonObject, options: CallOptions): Promise<JsonObject> {
    const link = options.asker?.link;
    const { elicitation, sampling } = (link?.request && link.capabilities) || {};
    const capabilities = { elicitation, sampling, roots: this.#target.root && {} };
    const envelope = {
      ...(params._meta as JsonObject),
      [META.version]: MODERN_REVISION,
      [META.clientInfo]: CLIENT_INFO,
      [META.capabilities]: capabilities,
    };
    const _meta = link?.notify ? { ...envelope, [META.logLevel]: "debug" } : envelope;
    for (let answers: JsonObject = {}, round = 0; round < 32; round++) {
      const { resultType, ...result } = await this.#exchange(method, { ...params, ...answers, _meta }, options).catch(
        (error: unknown) => {
          // An earlier round may have had an effect, so the call as a whole must not be tried again.
          throw round > 0 && error instanceof WireError ? new WireError(error.message, true) : error;
        },
      );
      if (resultType !== "input_required") return result;
      const asked = Object.entries(isObject(result.inputRequests) ? result.inputRequests : {}) as [string, Message][];
      const given = await Promise.all(
        asked.map(async ([key, question]) => [key, await this.#ask(question, options.asker, key)]),
      );
      answers = { inputResponses: Object.fromEntries(given), requestState: result.requestState };
    }
    throw new AmbitError("upstream_error", "The server kept asking for more input.", { status: 502 });
  }

  #exchange(method: string, params: JsonObject, { asker, cancellation, headers }: CallOptions): Promise<JsonObject> {
    return new Promise((resolve, reject) => {
      if (this.#lost) throw new WireError(this.#lost, false);
      if (cancellation?.cancelled) throw new AmbitError("cancelled", "The call was cancelled.");
      const id = this.#nextId++;
      const pending: Pending = { asker, heardAt: Date.now(), resolve, reject };
      this.#pending[id] = pending;
      pending.ended = asker && this.#attribution.began(asker);
      const sent = asker?.link.progress
        ? { ...params, _meta: { ...(params._meta as JsonObject), progressToken: id } }
        : params;
      pending.drop = this.#wire.send({ jsonrpc: "2.0", id, method, params: sent }, headers);
      pending.unlink = cancellation?.onCancel(() =>
        this.#abandon(id, new AmbitError("cancelled", "The call was cancelled. It may have had an effect.")),
      );
    });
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
    // Over 2026 HTTP, closing the stream is the cancellation.
    if (!this.#modern || !pending.drop)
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

  #lose(reason: string): void {
    if (this.#lost) return;
    this.#lost = reason;
    clearInterval(this.#watch);
    // Over HTTP each request has its own stream, and its own answer says whether it was turned away.
    for (const [id, { drop }] of Object.entries(this.#pending))
      if (!drop) this.#take(id)?.reject(new WireError(reason, true));
    this.#events.lost(reason);
  }

  /** Closes once the requests that have streams of their own have ended. */
  async retire(): Promise<void> {
    const until = Date.now() + 2000;
    while (Object.keys(this.#pending).length > 0 && Date.now() < until)
      await new Promise((done) => setTimeout(done, 20));
    await this.close();
  }

  #receive(message: Message, related?: RequestId): void {
    const { id, method, params = {} } = message;
    const asker = (): Asker | undefined =>
      related === undefined ? this.#attribution.current() : this.#pending[related]?.asker;
    if (method === undefined && typeof id === "number" && id >= FIRST_ID) this.#settle(id, message);
    else if (typeof method !== "string" || !isObject(params)) this.#toSdk?.(message as never);
    else if (method === "notifications/progress") this.#progress(params);
    else if (method === "notifications/message") asker()?.link.notify?.(method, params);
    else if (method === "notifications/resources/updated") this.#events.resourceUpdated(String(params.uri));
    else if (method.endsWith("/list_changed")) this.#events.listChanged();
    else if (id !== undefined && Object.hasOwn(CAPABILITY_FOR, method))
      void this.#answer(message, related === undefined ? undefined : asker());
    else {
      if (method === "notifications/cancelled") this.#attribution.withdrawn();
      this.#toSdk?.(message as never);
    }
  }

  #settle(id: number, { result, error }: Message): void {
    const pending = this.#take(id);
    if (isObject(result)) pending?.resolve(result);
    else {
      const text = this.#target.secrets.redact(String(error?.message ?? "The answer had no result."));
      pending?.reject(
        new AmbitError("upstream_error", text, {
          status: 502,
          details: { rpcCode: error?.code, rpcData: error?.data },
        }),
      );
    }
  }

  #progress({ progressToken, progress, total, message }: JsonObject): void {
    const pending = typeof progressToken === "number" ? this.#pending[progressToken] : undefined;
    if (!pending || typeof progress !== "number") return;
    pending.heardAt = Date.now();
    pending.asker?.link.progress?.({
      progress,
      total: typeof total === "number" ? total : undefined,
      message: typeof message === "string" ? message : undefined,
    });
  }

  async #answer(question: Message, known: Asker | undefined): Promise<void> {
    const { id } = question;
    try {
      this.#wire.send({
        jsonrpc: "2.0",
        id,
        result: await this.#ask(question, known ?? (await this.#attribution.whoAsked())),
      });
    } catch (error) {
      this.#wire.send({ jsonrpc: "2.0", id, error: { code: -32603, message: messageOf(error) } });
    }
  }

  async #ask({ method = "", params = {} }: Message, asker: Asker | undefined, key?: string): Promise<JsonObject> {
    if (method === "roots/list") return this.#roots();
    if (asker?.link.request && asker.link.capabilities?.[CAPABILITY_FOR[method] ?? ""])
      return asker.link.request(method, params, key);
    throw new AmbitError("upstream_error", `The server asked for ${method}, which this client does not support.`, {
      status: 502,
    });
  }

  #roots(): { roots: { uri: string }[] } {
    return { roots: this.#target.root ? [{ uri: pathToFileURL(this.#target.root).href }] : [] };
  }
}
