/** An application's client for any Graph Context Protocol server. The URL is the application's own choice, and is not guarded. */
import type { z } from "zod";
import {
  type ContextQuery,
  type ContextResponse,
  type Credentials,
  contextResponseSchema,
  createEnvelope,
  type DelegationRequest,
  type DelegationResult,
  delegationResultSchema,
  type Envelope,
  envelopeSchema,
} from "../../protocols/gcp/wire.ts";
import { parseJson } from "../../protocols/json.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";

export const DEFAULT_TIMEOUT_MS = 60_000;
export const DEFAULT_MAX_BYTES = 32 * 1024 * 1024;

export interface RemoteOptions {
  /** The whole address of the route, such as `https://node.example/api/gcp`. */
  readonly url: string;
  readonly credentials?: Credentials;
  readonly fetchImpl?: (url: string, init: RequestInit) => Promise<Response>;
  readonly timeoutMs?: number;
  readonly maxBytes?: number;
}

function checked<T>(schema: z.ZodType<T>, value: unknown): T {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  throw new AmbitError("bad_peer_reply", "The answer is not a valid GCP message.", {
    status: 502,
    cause: parsed.error,
  });
}

export const parseEnvelope = (text: string): Envelope => checked(envelopeSchema, parseJson(text, 128));
const responseIn = (reply: Envelope): ContextResponse => checked(contextResponseSchema, reply.payload);

/** Throws `unreachable`, `response_too_large` or `bad_peer_reply`. */
export async function postEnvelope(message: Envelope, options: RemoteOptions): Promise<Envelope> {
  const { url, fetchImpl = fetch, timeoutMs = DEFAULT_TIMEOUT_MS, maxBytes = DEFAULT_MAX_BYTES } = options;
  const chunks: Uint8Array[] = [];
  let size = 0;
  try {
    const response = await fetchImpl(url, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify(message),
      // The body holds the credentials, and a redirect would carry them elsewhere.
      redirect: "error",
      signal: AbortSignal.timeout(timeoutMs),
    });
    if (!response.ok) throw new AmbitError("bad_peer_reply", `${url} answered ${response.status}.`, { status: 502 });
    for await (const chunk of response.body ?? []) {
      size += chunk.length;
      if (size > maxBytes)
        throw new AmbitError("response_too_large", `${url} sent over ${maxBytes} bytes.`, { status: 502 });
      chunks.push(chunk);
    }
  } catch (cause) {
    if (cause instanceof AmbitError) throw cause;
    throw new AmbitError("unreachable", `${url} did not answer: ${messageOf(cause)}`, { status: 502, cause });
  }
  return parseEnvelope(Buffer.concat(chunks).toString());
}

/** A denial is a response with that `status`, not an error. */
export async function queryRemoteContext(
  options: RemoteOptions & { readonly query: ContextQuery },
): Promise<ContextResponse> {
  return responseIn(await postEnvelope(createEnvelope(options.query, options.credentials), options));
}

export async function delegateRemoteTask(
  options: RemoteOptions & { readonly request: DelegationRequest },
): Promise<DelegationResult> {
  const reply = await postEnvelope(createEnvelope(options.request, options.credentials), options);
  return checked(delegationResultSchema, reply.payload);
}
