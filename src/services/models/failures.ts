/** Each way in which a model call can fail has a code of its own. */
import { AmbitError } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";

/** Codes after which the same call may well succeed. */
export const TRANSIENT: ReadonlySet<string> = new Set(["model_rate_limited", "model_unavailable", "model_timeout"]);

export function modelError(code: string, message: string, retryAfterSeconds?: number): AmbitError {
  return new AmbitError(code, message, { status: 502, details: { retryAfterSeconds } });
}

/** `said` is the provider's own message, with secrets already redacted. */
export function statusError(model: string, status: number, said: string, retryAfter?: string | null): AmbitError {
  const message = `The provider of the model "${model}" answered ${status}: ${clip(said, 500)}`;
  const wait = Number(retryAfter) > 0 ? Number(retryAfter) : undefined;
  if (status === 429) return modelError("model_rate_limited", message, wait);
  if (status >= 500 || status === 408) return modelError("model_unavailable", message, wait);
  if (status === 401 || status === 403) return modelError("model_key_refused", `${message} Check its API key.`);
  return modelError("model_rejected", message);
}

/** Whether a request failed before a connection was made, so that it cannot have been billed. */
export function neverSent(error: unknown): boolean {
  if (!(error instanceof Error)) return false;
  const { code = "" } = error as NodeJS.ErrnoException;
  return (
    /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E\w+UNREACH|UND_ERR_CONNECT_TIMEOUT)$/.test(code) || neverSent(error.cause)
  );
}
