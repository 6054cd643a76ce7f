import type { Dispatcher } from "undici";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";

export interface NetworkPolicy {
  /** The private hosts and ranges that the operator listed. A new array makes a new pool. */
  readonly allow: readonly string[];
  readonly timeoutMs: number;
  readonly maxBytes: number;
}

export interface Limits {
  /** For the whole exchange, redirects and body included. */
  readonly timeoutMs?: number;
  readonly maxBytes?: number;
  /** How many redirects to follow; 5 by default. With 0 a redirect is given back as the reply. */
  readonly redirects?: number;
  /** The operator gave this URL, so its origin may be private. A redirect elsewhere is still checked. */
  readonly operatorChosen?: boolean;
}

export interface Outbound extends Limits {
  readonly method?: string;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: string | Uint8Array;
  readonly signal?: AbortSignal;
}

export interface Reply<Body = Buffer> {
  /** After redirects. */
  readonly url: string;
  readonly status: number;
  /** By lower-case name. */
  readonly headers: Readonly<Record<string, string>>;
  readonly body: Body;
}

const REDIRECTS = new Set([301, 302, 303, 307, 308]);
const BODILESS = new Set([204, 205, 304]);
/** Any other header may hold a credential, and stays with the origin that it was meant for. */
const CROSSES_ORIGINS = /^(accept(-.+)?|user-agent|content-type)$/i;

function webUrl(text: string | URL, base?: URL): URL {
  const url = URL.canParse(String(text), base?.href) ? new URL(text, base) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password) return url;
  throw new AmbitError("invalid_url", "Give an http or https URL, with no user name or password in it.");
}

function redirected(request: Outbound, status: number, sameOrigin: boolean): Outbound {
  const kept = Object.entries(request.headers ?? {}).filter(([name]) => sameOrigin || CROSSES_ORIGINS.test(name));
  const becomesGet = status < 307 && request.method !== "HEAD";
  return { ...request, headers: Object.fromEntries(kept), ...(becomesGet && { method: "GET", body: undefined }) };
}

/**
 * The one way out to an address that an agent, a peer or a web page supplied. Its errors have the codes `invalid_url`,
 * `address_refused`, `too_many_redirects`, `response_too_large`, `timeout`, `cancelled` and `unreachable`.
 * Every HTTP status is a reply, not an error. Bodies are not decompressed, and no compression is asked for.
 */
export class GuardedClient {
  readonly #policy: () => NetworkPolicy;
  #pools: Promise<typeof import("./pools.ts")> | undefined;
  #guarded: { allow: readonly string[]; pool: Dispatcher } | undefined;
  #open: Dispatcher | undefined;

  constructor(policy: () => NetworkPolicy) {
    this.#policy = policy;
  }

  /** Gives the whole reply. */
  async request(url: string | URL, request: Outbound = {}): Promise<Reply> {
    const reply = await this.stream(url, request);
    const chunks: Buffer[] = [];
    for await (const chunk of reply.body) chunks.push(chunk);
    return { ...reply, body: Buffer.concat(chunks) };
  }

  /** Gives the reply once its headers have come. The limits still hold while the body is read. */
  async stream(given: string | URL, request: Outbound = {}): Promise<Reply<AsyncGenerator<Buffer>>> {
    const url = webUrl(given);
    const policy = this.#policy();
    const { timeoutMs = policy.timeoutMs, maxBytes = policy.maxBytes, signal } = request;
    const host = clip(url.host, 200);
    const controller = new AbortController();
    const cancel = (): void => controller.abort(new AmbitError("cancelled", "The request was cancelled."));
    const expire = (): void =>
      controller.abort(new AmbitError("timeout", `${host} took over ${timeoutMs / 1000} s.`, { status: 504 }));
    const timer = setTimeout(expire, timeoutMs).unref();
    if (signal?.aborted) cancel();
    signal?.addEventListener("abort", cancel);
    const finish = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", cancel);
    };
    const coded = (cause: unknown): AmbitError => {
      if (cause instanceof AmbitError) return cause;
      const reason = (cause as NodeJS.ErrnoException).code ?? messageOf(cause);
      return new AmbitError("unreachable", `${host} could not be reached (${reason}).`, { status: 502, cause });
    };
    async function* bounded(body: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
      let size = 0;
      try {
        for await (const chunk of body) {
          size += chunk.length;
          if (size <= maxBytes) yield chunk;
          else throw new AmbitError("response_too_large", `${host} sent over ${maxBytes} bytes.`, { status: 502 });
        }
      } catch (cause) {
        throw coded(cause);
      } finally {
        finish();
      }
    }
    try {
      const reply = await this.#follow(url, { ...request, signal: controller.signal });
      return { ...reply, body: bounded(reply.body) };
    } catch (cause) {
      finish();
      throw coded(cause);
    }
  }

  /** A `fetch` for libraries that take one. */
  fetcher(limits: Limits = {}): typeof fetch {
    return async (input, init) => {
      const request = new Request(input, init);
      const { status, headers, body, url } = await this.stream(request.url, {
        ...limits,
        ...(request.redirect !== "follow" && { redirects: 0 }),
        method: request.method,
        headers: Object.fromEntries(request.headers),
        body: request.body ? Buffer.from(await request.arrayBuffer()) : undefined,
        signal: init?.signal ?? request.signal,
      });
      if (BODILESS.has(status)) await body.next();
      const stream = new ReadableStream<Uint8Array>({
        async pull(controller) {
          const { done, value } = await body.next();
          if (done) controller.close();
          else controller.enqueue(value);
        },
        cancel: () => void body.return(undefined),
      });
      const response = new Response(BODILESS.has(status) ? null : stream, { status, headers });
      return Object.defineProperty(response, "url", { value: url });
    };
  }

  /** Ends every request in flight. */
  async close(): Promise<void> {
    await Promise.all([this.#guarded?.pool.destroy(), this.#open?.destroy()]);
  }

  async #follow(first: URL, given: Outbound): Promise<Reply<AsyncIterable<Buffer>>> {
    const { redirects = 5, operatorChosen } = given;
    let [url, request] = [first, given];
    for (let followed = 0; ; followed++) {
      const pool = await this.#pool(operatorChosen === true && url.origin === first.origin);
      const { method = "GET", headers, body, signal } = request;
      const path = url.pathname + url.search;
      const reply = await pool.request({ origin: url.origin, path, method, headers, body, signal });
      // A body that nobody reads may still be aborted, which must not be an unhandled error.
      reply.body.on("error", () => {});
      const { location } = reply.headers;
      if (redirects === 0 || !REDIRECTS.has(reply.statusCode) || typeof location !== "string") {
        const received = Object.entries(reply.headers).map(([name, value]) => [name, [value].flat().join(", ")]);
        return { url: url.href, status: reply.statusCode, headers: Object.fromEntries(received), body: reply.body };
      }
      reply.body.destroy();
      if (followed >= redirects) {
        throw new AmbitError("too_many_redirects", `There were over ${redirects} redirects.`, { status: 502 });
      }
      const next = webUrl(location, url);
      [url, request] = [next, redirected(request, reply.statusCode, next.origin === url.origin)];
    }
  }

  async #pool(open: boolean): Promise<Dispatcher> {
    this.#pools ??= import("./pools.ts");
    const { guardedPool, openPool } = await this.#pools;
    if (open) {
      this.#open ??= openPool();
      return this.#open;
    }
    const { allow } = this.#policy();
    if (this.#guarded?.allow !== allow) {
      this.#guarded?.pool.close().catch(() => {});
      this.#guarded = { allow, pool: guardedPool(allow) };
    }
    return this.#guarded.pool;
  }
}
