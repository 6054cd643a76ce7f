import { text } from "node:stream/consumers";
import type { Send } from "../client/client.ts";

/** Loading `fetch` would take longer than the rest of a command, and it gives up on a call held for five minutes. */
export const send: Send = (url, { body, ...options }) =>
  new Promise((resolve, reject) => {
    // Only a node on another machine needs TLS loaded.
    const { request } = process.getBuiltinModule(url.startsWith("https:") ? "node:https" : "node:http");
    request(url, options, (response) => resolve({ status: response.statusCode ?? 0, text: () => text(response) }))
      .on("error", reject)
      .end(body);
  });
