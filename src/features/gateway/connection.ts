import { pathToFileURL } from "node:url";
import { Client } from "@modelcontextprotocol/client";
import { VERSION } from "../../platform/package.ts";
import { isObject, type JsonObject } from "../../protocols/json.ts";
import { CAPABILITY_FOR, META, type Message, MODERN_REVISION, type RequestId } from "../../protocols/mcp.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import type { Asker } from "./attribution.ts";
import { ownSecrets, withhold } from "./own-secrets.ts";
import { type CallOptions, Requests } from "./requests.ts";
import { type Target, type Wire, WireError, type WireEvents } from "./wire.ts";

const CLIENT_INFO = { name: "ambit", version: VERSION };
const HANDSHAKE_MS = 60_000;
const LIST_CHANGES = { toolsListChanged: true, promptsListChanged: true, resourcesListChanged: true };

export interface ConnectionEvents {
  listChanged(): void;
  resourceUpdated(uri: string): void;
  lost(reason: string): void;
}

/** One live session with a server. Once lost it is never reused. */
export class Connection {
  capabilities: JsonObject = {};
  readonly #target: Target;
  readonly #events: ConnectionEvents;
  readonly #wire: Wire;
  readonly #client: Client;
  readonly #requests: Requests;
  readonly #ownSecrets: readonly string[];
  #toSdk: ((message: never) => void) | undefined;
  #modern = false;

  constructor(
    target: Target,
    openWire: (target: Target, events: WireEvents) => Wire,
    era: "legacy" | "auto",
    events: ConnectionEvents,
  ) {
    this.#target = target;
    this.#events = events;
    this.#ownSecrets = ownSecrets(target);
    // A server that is told of roots may put them in place of its own arguments, so only a run's own instance is.
    const capabilities = { elicitation: { form: {}, url: {} }, sampling: {}, ...(target.root && { roots: {} }) };
    this.#client = new Client(CLIENT_INFO, { capabilities, versionNegotiation: { mode: era } });
    if (target.root) this.#client.setRequestHandler("roots/list", () => this.#roots());
    this.#wire = openWire(target, {
      message: (message, related) => this.#receive(message, related),
      failed: (id, error) => this.#requests.fail(id, error),
      lost: (reason) => this.#lose(reason),
    });
    this.#requests = new Requests(target, this.#wire);
  }

  get isLost(): boolean {
    return this.#requests.lost !== undefined;
  }

  async handshake(): Promise<void> {
    const { transport } = this.#wire;
    try {
      await this.#client.connect(transport, { timeout: HANDSHAKE_MS });
    } catch (error) {
      throw this.#requests.lost ? new Error(this.#requests.lost, { cause: error }) : error;
    }
    this.#toSdk = transport.onmessage;
    transport.onmessage = (message) => this.#receive(message as Message);
    this.capabilities = this.#client.getServerCapabilities() ?? {};
    this.#modern = this.#client.getNegotiatedProtocolVersion() === MODERN_REVISION;
    this.#requests.cancelsByClosing = this.#modern;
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
    return this.#modern ? this.#converse(method, params, options) : this.#requests.send(method, params, options);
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
      const { resultType, ...result } = await this.#requests
        .send(method, { ...params, ...answers, _meta }, options)
        .catch((error: unknown) => {
          // An earlier round may have had an effect, so the call as a whole must not be tried again.
          throw round > 0 && error instanceof WireError ? new WireError(error.message, true) : error;
        });
      if (resultType !== "input_required") return result;
      const asked = Object.entries(isObject(result.inputRequests) ? result.inputRequests : {}) as [string, Message][];
      const given = await Promise.all(
        asked.map(async ([key, question]) => [key, await this.#ask(question, options.asker, key)]),
      );
      answers = { inputResponses: Object.fromEntries(given), requestState: result.requestState };
    }
    throw new AmbitError("upstream_error", "The server kept asking for more input.", { status: 502 });
  }

  #lose(reason: string): void {
    if (this.#requests.lost) return;
    this.#requests.lose(reason);
    this.#events.lost(reason);
  }

  /** Closes once the requests that have streams of their own have ended. */
  async retire(): Promise<void> {
    const until = Date.now() + 2000;
    while (!this.#requests.isIdle && Date.now() < until) await new Promise((done) => setTimeout(done, 20));
    await this.close();
  }

  #receive(message: Message, related?: RequestId): void {
    if (this.#ownSecrets.length > 0) withhold(message, this.#ownSecrets);
    if (this.#requests.settle(message)) return;
    const { id, method, params = {} } = message;
    const asker = (): Asker | undefined => this.#requests.askerOf(related);
    if (typeof method !== "string" || !isObject(params)) this.#toSdk?.(message as never);
    else if (method === "notifications/progress") this.#requests.progress(params);
    else if (method === "notifications/message") asker()?.link.notify?.(method, params);
    else if (method === "notifications/resources/updated") this.#events.resourceUpdated(String(params.uri));
    else if (method.endsWith("/list_changed")) this.#events.listChanged();
    else if (id !== undefined && Object.hasOwn(CAPABILITY_FOR, method))
      void this.#answer(message, related === undefined ? undefined : asker());
    else {
      if (method === "notifications/cancelled") this.#requests.attribution.withdrawn();
      this.#toSdk?.(message as never);
    }
  }

  async #answer(question: Message, known: Asker | undefined): Promise<void> {
    const { id } = question;
    try {
      this.#wire.send({
        jsonrpc: "2.0",
        id,
        result: await this.#ask(question, known ?? (await this.#requests.attribution.whoAsked())),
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
