/** Messages as HTTP posts. Addresses are node ids. The answer to a post may be a message too. */

import type { RouteContext } from "../../../kernel/routes.ts";
import type { GuardedClient } from "../../../platform/network/client.ts";
import type { AmbitError } from "../../../protocols/problem.ts";
import { clip } from "../../../protocols/text.ts";
import { GiveUp, isTransient, type Transport } from "../../../services/outbox/index.ts";

export const MESSAGES_PATH = "/faw/messages";
const FAW_JSON = { "content-type": "application/faw+json" };
/** RFC 7240. The sender reads answers, so a receipt that is ready soon needs no post of its own. */
const HEADERS = { ...FAW_JSON, prefer: "wait=2" };
export const ANSWER_WITHIN_MS = 2000;

/**
 * A URL that the operator did not choose must be public or listed. Redirects are not followed.
 * While `keyIsNew`, a message may have overtaken the manifest that lists its key, so that refusal is tried again.
 */
export function httpTransport(
  client: GuardedClient,
  route: (nodeId: string) => { url: string; operatorChosen?: boolean } | undefined,
  keyIsNew: () => boolean = () => false,
): Transport {
  return {
    name: "http",
    async send({ to, body, traceparent }, signal) {
      const { url, operatorChosen } = route(to) ?? {};
      if (!url) throw new GiveUp(`There is no address for ${to}.`);
      const headers = traceparent ? { ...HEADERS, traceparent } : HEADERS;
      const options = { method: "POST", headers, body, signal, redirects: 0, operatorChosen };
      const { status, body: answer } = await client.request(url, options).catch((error: AmbitError) => {
        throw error.code === "address_refused" ? new GiveUp(error.message, { cause: error }) : error;
      });
      if (status >= 200 && status < 300) return status === 200 && answer.length > 0 ? answer : undefined;
      const message = `${to} answered ${status}: ${clip(answer.toString("utf8", 0, 1000), 400)}`;
      const early = keyIsNew() && answer.includes('"trust.unknown_key"');
      throw isTransient(status) || early ? new Error(message) : new GiveUp(message);
    },
  };
}

/** The receiving end. 202 means that the message is stored, and 200 that the body is its answer. */
export function httpReceiver(
  receive: (body: Buffer, mayAnswer: boolean, traceparent?: string) => Promise<string | undefined>,
) {
  return async (c: RouteContext): Promise<Response> => {
    const mayAnswer = c.req.header("prefer")?.includes("wait") === true;
    const answer = await receive(Buffer.from(await c.req.arrayBuffer()), mayAnswer, c.req.header("traceparent"));
    return answer === undefined ? c.body(null, 202) : c.body(answer, 200, FAW_JSON);
  };
}
