/** Outgoing only, signed as in the Standard Webhooks specification. */
import { createHmac } from "node:crypto";
import { GiveUp, retryAfterMs } from "../../../services/outbox/index.ts";
import { type Driver, Misconfigured, rateLimited, type Surroundings } from "../driver.ts";
import type { ChannelOf } from "../settings.ts";

export function webhookDriver({ url, secret }: ChannelOf<"webhook">, { network, now }: Surroundings): Driver {
  const key = Buffer.from(/^whsec_([A-Za-z0-9+/]+=*)$/.exec(secret)?.[1] ?? "", "base64");
  if (key.length < 24)
    throw new Misconfigured(
      "The secret must be whsec_ and at least 24 bytes in base64, as from: openssl rand -base64 32",
    );
  return {
    async send({ id, text, item }, signal) {
      const event = item
        ? { type: "inbox.item", data: JSON.parse(text) as unknown }
        : { type: "message", data: { text } };
      const body = JSON.stringify({ ...event, timestamp: new Date(now()).toISOString() });
      const seconds = Math.floor(now() / 1000);
      const signature = createHmac("sha256", key).update(`${id}.${seconds}.${body}`).digest("base64");
      const headers = {
        "content-type": "application/json",
        "webhook-id": id,
        "webhook-timestamp": String(seconds),
        "webhook-signature": `v1,${signature}`,
      };
      const reply = await network.request(url, {
        method: "POST",
        headers,
        body,
        signal,
        operatorChosen: true,
        redirects: 0,
      });
      if (reply.status === 429) throw rateLimited(retryAfterMs(reply.headers["retry-after"], now()));
      if (reply.status === 410) throw new GiveUp("The webhook's address is gone (HTTP 410).");
      if (reply.status >= 300) throw new Error(`The webhook answered HTTP ${reply.status}. Check its url and secret.`);
    },
  };
}
