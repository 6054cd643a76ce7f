import { MEGABYTE } from "../../kernel/config/core.ts";
import { Cancellation } from "../../platform/cancellation.ts";
import type { Processes } from "../../platform/processes.ts";
import type { Secrets } from "../../platform/secrets.ts";
import { connect, type Definition, takeInventory } from "./connect.ts";
import { serverSchema } from "./settings.ts";

/** Starts one `mcpServers` entry, lists its tools and stops it, with no node running. */
export async function listToolsOf(
  name: string,
  entry: unknown,
  world: { folder: string; processes: Processes; secrets: Secrets; timeoutMs?: number },
): Promise<readonly Definition[]> {
  const { timeoutMs = 60_000 } = world;
  const target = {
    ...world,
    name,
    settings: { ...serverSchema.parse(entry), timeout: timeoutMs },
    maxBytes: 32 * MEGABYTE,
  };
  const events = { listChanged() {}, resourceUpdated() {}, lost() {} };
  const connection = await connect(target, events, Cancellation.from(AbortSignal.timeout(timeoutMs)));
  try {
    return (await takeInventory(connection)).tools;
  } finally {
    await connection.close();
  }
}
