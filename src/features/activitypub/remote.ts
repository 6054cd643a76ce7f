/** Every request to another server: signed by Fedify, and sent by the guarded client. Fedify itself never fetches. */
import type { webcrypto } from "node:crypto";
import { signRequest } from "@fedify/fedify";
import { type DocumentLoader, preloadedContexts, type RemoteDocument } from "@fedify/vocab-runtime";
import { publicUrl } from "../../kernel/config/server.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Outbound, Reply } from "../../platform/network/client.ts";
import { parseJson } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { network } from "../../services/network/index.ts";
import { isTransient } from "../../services/outbox/index.ts";
import { peers } from "../../services/peers/index.ts";
import { ACTIVITY_JSON, ACTOR } from "./documents.ts";

export const MAX_BYTES = 256 * 1024;
/** One activity needs its actor several times over. A changed key is seen within this time. */
const CACHE = { ms: 60_000, entries: 100 };
/** Any other type could be a file that a user uploaded to that server. */
const DOCUMENT_TYPE = /^application\/(activity|ld)\+json\s*(;|$)/i;

type Spec = "draft-cavage-http-signatures-12" | "rfc9421";

const withoutFragment = (url: string): string => url.replace(/#.*/s, "");

export class Remote {
  readonly keys: webcrypto.CryptoKeyPair;
  readonly #kernel: Kernel;
  readonly #cache = new Map<string, { readonly until: number; readonly document: RemoteDocument }>();
  /** When each document was last out of reach for a reason that may pass. */
  readonly #outages = new Map<string, number>();

  constructor(kernel: Kernel, keys: webcrypto.CryptoKeyPair) {
    [this.#kernel, this.keys] = [kernel, keys];
  }

  /** The usual JSON-LD contexts ship with Fedify, and are never fetched. */
  readonly load: DocumentLoader = async (given) => {
    const url = withoutFragment(given);
    if (Object.hasOwn(preloadedContexts, url))
      return { contextUrl: null, documentUrl: url, document: preloadedContexts[url] };
    let entry = this.#cache.get(url);
    if (!entry || entry.until < this.#kernel.now()) {
      const document = await this.#fetch(url).catch((error: unknown) => {
        if (this.#outages.size >= CACHE.entries) this.#outages.clear();
        if (error instanceof AmbitError && isTransient(error.status)) this.#outages.set(url, this.#kernel.now());
        throw error;
      });
      entry = { document, until: this.#kernel.now() + CACHE.ms };
      if (this.#cache.size >= CACHE.entries) this.#cache.clear();
      this.#cache.set(url, entry);
    }
    return structuredClone(entry.document);
  };

  wasOutOfReach(url: URL, since: number): boolean {
    return (this.#outages.get(withoutFragment(url.href)) ?? 0) >= since;
  }

  /** Most servers read only the draft's signatures, and a few only RFC 9421's, so a 401 is followed by the other. */
  async post(inbox: string, body: string, options: Pick<Outbound, "signal" | "operatorChosen">): Promise<Reply> {
    const request = { ...options, method: "POST", headers: { "content-type": ACTIVITY_JSON }, body, redirects: 0 };
    const reply = await this.#send(inbox, request, "draft-cavage-http-signatures-12");
    return reply.status === 401 ? this.#send(inbox, request, "rfc9421") : reply;
  }

  async #fetch(url: string): Promise<RemoteDocument> {
    const service = this.#kernel.use(peers);
    const operatorChosen = service.all().some((peer) => peer.operatorChosen && peer.url + ACTOR === url);
    const request = { headers: { accept: `${ACTIVITY_JSON}, application/ld+json` }, operatorChosen, timeoutMs: 10_000 };
    const {
      status,
      headers,
      body,
      url: documentUrl,
    } = await this.#send(url, request, "draft-cavage-http-signatures-12");
    if (status !== 200 || !DOCUMENT_TYPE.test(headers["content-type"] ?? "")) {
      const message = `The server answered ${status}, and not with an ActivityPub document.`;
      throw new AmbitError("not_a_document", message, { status: isTransient(status) ? 502 : 400 });
    }
    return {
      contextUrl: null,
      documentUrl,
      document: parseJson(body.toString(), this.#kernel.config.limits.jsonDepth),
    };
  }

  /** Reads are signed too, for servers that answer no others. */
  async #send(url: string, request: Outbound & { readonly body?: string }, spec: Spec): Promise<Reply> {
    const { method, body } = request;
    const unsigned = new Request(url, { method, body, headers: { ...request.headers, "user-agent": "Ambit" } });
    const keyId = new URL(`${publicUrl(this.#kernel)}${ACTOR}#main-key`);
    const signed = await signRequest(unsigned, this.keys.privateKey, keyId, { spec });
    const headers = Object.fromEntries(signed.headers);
    return this.#kernel.use(network).request(url, { ...request, headers, maxBytes: MAX_BYTES });
  }
}
