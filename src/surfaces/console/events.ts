import { streamSSE } from "hono/streaming";
import type { Kernel } from "../../kernel/feature.ts";
import { type RouteContext, resultFor, streamTicks } from "../../kernel/routes.ts";

const TICK_MS = 100;
/** How often to look for what other replicas have logged, and for an expired session. */
const TICKS_PER_LOOK = 10;
const TICKS_PER_HEARTBEAT = 100;

/**
 * Tells a person's browser which topics have changed, and nothing of their content: pages read that through actions.
 * However busy the node is, a stream carries at most one small event a tick.
 */
export async function eventStream(kernel: Kernel, c: RouteContext, isStopping: () => boolean): Promise<Response> {
  await resultFor(c, "node_status", {});
  return streamSSE(c, async (stream) => {
    const topics = new Set<string>();
    const unsubscribe = kernel.changes.observe(({ topic }) => topics.add(topic));
    let [own, shared] = [kernel.committer.head.size, -1];
    try {
      for await (const tick of streamTicks(c, stream, TICK_MS, isStopping)) {
        const stored = kernel.store.shared && tick % TICKS_PER_LOOK === 0 ? (await kernel.log.head()).size : shared;
        if (stored !== shared || kernel.committer.head.size !== own) topics.add("log");
        [own, shared] = [kernel.committer.head.size, stored];
        if (topics.size > 0 || tick % TICKS_PER_HEARTBEAT === 0) {
          const data = JSON.stringify([...topics]);
          topics.clear();
          await stream.writeSSE({ data });
        }
      }
    } finally {
      unsubscribe();
    }
  });
}
