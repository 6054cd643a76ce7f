/** Ways for an application to carry GCP messages. Each `send` resolves with the reply. */
import { once } from "node:events";
import type { WebSocket } from "ws";
import type { Envelope } from "../../protocols/gcp/wire.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { DEFAULT_MAX_BYTES, DEFAULT_TIMEOUT_MS, parseEnvelope, postEnvelope, type RemoteOptions } from "./remote.ts";

export type TransportState = "idle" | "starting" | "listening" | "draining" | "stopped" | "failed";

export interface Transport {
  readonly id: string;
  start(): Promise<void>;
  /** Refuses new messages, and waits for the replies that are due. */
  stop(): Promise<void>;
  send(message: Envelope, endpoint: string): Promise<Envelope>;
  /** Hears every reply. Gives the function that removes the listener. */
  onMessage(listener: (message: Envelope) => void): () => void;
  snapshot(): { readonly id: string; readonly state: TransportState; readonly inFlight: number };
}

/** A transport from a function that exchanges one message. */
export function createTransport(id: string, exchange: Transport["send"], close?: () => unknown): Transport {
  const listeners = new Set<(message: Envelope) => void>();
  const inFlight = new Set<Promise<Envelope>>();
  let state: TransportState = "idle";
  return {
    id,
    async start() {
      state = "listening";
    },
    async stop() {
      state = "draining";
      await Promise.allSettled(inFlight);
      await close?.();
      state = "stopped";
    },
    async send(message, endpoint) {
      if (state !== "listening") throw new AmbitError("unavailable", `The transport ${id} is ${state}.`);
      const pending = exchange(message, endpoint);
      inFlight.add(pending);
      const reply = await pending.finally(() => inFlight.delete(pending));
      for (const listener of listeners) listener(reply);
      return reply;
    },
    onMessage(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
    snapshot: () => ({ id, state, inFlight: inFlight.size }),
  };
}

type Options = Omit<RemoteOptions, "url" | "credentials"> & { readonly id?: string };

export function createHttpTransport({ id = "http", ...options }: Options = {}): Transport {
  return createTransport(id, (message, url) => postEnvelope(message, { ...options, url }));
}

/** One connection for each endpoint, opened on first use and again after it closes. Replies may come in any order. */
export function createWebSocketTransport(options: Omit<Options, "fetchImpl"> = {}): Transport {
  const { id = "websocket", timeoutMs = DEFAULT_TIMEOUT_MS, maxBytes = DEFAULT_MAX_BYTES } = options;
  interface Connection {
    readonly socket: Promise<WebSocket>;
    readonly waiting: Map<string | undefined, (reply: Envelope | Error) => void>;
  }
  const connections = new Map<string, Connection>();
  const lost = (endpoint: string, cause?: unknown): AmbitError =>
    new AmbitError("unreachable", `${endpoint} did not answer.`, { status: 502, cause });

  async function open(endpoint: string, waiting: Connection["waiting"]): Promise<WebSocket> {
    const { WebSocket } = await import("ws");
    const socket = new WebSocket(endpoint, { maxPayload: maxBytes, handshakeTimeout: timeoutMs });
    socket.on("error", () => socket.terminate());
    socket.on("message", (data) => {
      try {
        const reply = parseEnvelope(String(data));
        waiting.get(reply.header.correlationId)?.(reply);
      } catch {
        socket.terminate();
      }
    });
    socket.on("close", () => {
      connections.delete(endpoint);
      for (const settle of waiting.values()) settle(lost(endpoint));
    });
    await once(socket, "open");
    return socket;
  }

  const exchange: Transport["send"] = (message, endpoint) =>
    new Promise((resolve, reject) => {
      const { messageId } = message.header;
      const waiting: Connection["waiting"] = connections.get(endpoint)?.waiting ?? new Map();
      if (waiting.has(messageId)) throw new AmbitError("conflict", `${messageId} is already waiting for its reply.`);
      const socket = connections.get(endpoint)?.socket ?? open(endpoint, waiting);
      connections.set(endpoint, { socket, waiting });
      const settle = (reply: Envelope | Error): void => {
        clearTimeout(timer);
        waiting.delete(messageId);
        if (reply instanceof Error) reject(reply);
        else resolve(reply);
      };
      const timer = setTimeout(() => settle(lost(endpoint)), timeoutMs);
      waiting.set(messageId, settle);
      socket.then((opened) => opened.send(JSON.stringify(message))).catch((cause) => settle(lost(endpoint, cause)));
    });

  const close = (): Promise<unknown> =>
    Promise.allSettled([...connections.values()].map(async ({ socket }) => (await socket).close()));
  return createTransport(id, exchange, close);
}
