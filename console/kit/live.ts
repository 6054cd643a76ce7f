import { type Query, QueryClient } from "@tanstack/react-query";
import { createParser } from "eventsource-parser";
import { forgetSession } from "./session.ts";
import { signal } from "./signal.ts";

const RETRY_MS = 1000;
/** The node sends a heartbeat every ten seconds. */
const SILENCE_MS = 25_000;
/** The least time between two reads by one query, however busy the node is. */
const REST_MS = 400;
/** A slow read rests ten times as long as it took, up to this, so that an open tab costs the node little. */
const LONGEST_REST_MS = 3000;

// The node is often on this machine, where "offline" means nothing.
export const queries = new QueryClient({
  defaultOptions: { queries: { retry: false, networkMode: "always" }, mutations: { networkMode: "always" } },
});
export const connection = signal<"connecting" | "live" | "lost">("connecting");

const outdated = new Set<Query>();
const restsUntil = new WeakMap<Query, number>();
let timer: number | undefined;

/** A read that is under way may have missed the change, so it is repeated once it has ended. */
function readAgain(): void {
  clearTimeout(timer);
  const began = Date.now();
  for (const query of outdated) {
    if (query.state.fetchStatus !== "idle" || began < (restsUntil.get(query) ?? 0)) continue;
    outdated.delete(query);
    void queries
      .invalidateQueries({ predicate: (each) => each === query })
      .then(() => restsUntil.set(query, began + Math.min(LONGEST_REST_MS, REST_MS + 10 * (Date.now() - began))));
  }
  if (outdated.size > 0) timer = window.setTimeout(readAgain, 50);
}

/** Refreshes the queries that follow any of these topics, or with none given every live query. */
export function refresh(topics?: readonly string[]): void {
  for (const query of queries.getQueryCache().getAll()) {
    const live = (query.meta?.live ?? true) as boolean | readonly string[];
    // A refusal is itself logged, so a failing query that followed the log would never rest.
    const heard = topics?.filter((topic) => topic !== "log" || query.state.status !== "error");
    if (live && (!heard || heard.some((topic) => live === true || live.includes(topic)))) outdated.add(query);
    // A held call keeps an agent waiting, so the inbox gets no rest.
    if (query.queryKey[0] === "list_inbox") restsUntil.delete(query);
  }
  readAgain();
}

async function listen(token: string, stop: AbortSignal): Promise<void> {
  const silence = new AbortController();
  const response = await fetch("/api/events", {
    headers: { authorization: `Bearer ${token}` },
    signal: AbortSignal.any([stop, silence.signal]),
  });
  if (response.status === 401) forgetSession(token);
  if (!response.ok || !response.body) return;
  connection.set("live");
  refresh();
  const parser = createParser({ onEvent: ({ data }) => refresh(JSON.parse(data) as string[]) });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (;;) {
    const watchdog = setTimeout(() => silence.abort(), SILENCE_MS);
    const { done, value } = await reader.read().finally(() => clearTimeout(watchdog));
    if (done) return;
    parser.feed(value);
  }
}

/** Follows the node's events until `stop`, reconnecting whenever the stream ends. */
export async function follow(token: string, stop: AbortSignal): Promise<void> {
  while (!stop.aborted) {
    await listen(token, stop).catch(() => {});
    if (!stop.aborted) connection.set("lost");
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}
