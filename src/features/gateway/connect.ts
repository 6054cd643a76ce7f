import { ProtocolError, SdkHttpError } from "@modelcontextprotocol/client";
import type { Cancellation } from "../../platform/cancellation.ts";
import { isObject, type JsonObject } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { Connection, type ConnectionEvents } from "./connection.ts";
import { stdioWire } from "./stdio-wire.ts";
import type { Target, Wire, WireEvents } from "./wire.ts";

/** Opens a session in whichever transport and revision the server speaks. `events` hears only of the one that succeeds. */
export async function connect(
  target: Target,
  events: ConnectionEvents,
  cancellation?: Cancellation,
): Promise<Connection> {
  const attempt = async (
    wire: (target: Target, events: WireEvents) => Wire,
    era: "legacy" | "auto",
  ): Promise<Connection> => {
    let open = false;
    const connection = new Connection(target, wire, era, { ...events, lost: (reason) => open && events.lost(reason) });
    const unlink = cancellation?.onCancel(() => void connection.close());
    try {
      await connection.handshake();
      open = true;
      return connection;
    } catch (error) {
      await connection.close();
      throw error;
    } finally {
      unlink?.();
    }
  };
  const { command, type, protocol } = target.settings;
  if (command) {
    // Probing for 2026 upsets some older servers, so a process is greeted the 2025 way first.
    return attempt(stdioWire, protocol === "2026" ? "auto" : "legacy").catch((error: unknown) => {
      if (protocol === "auto" && error instanceof ProtocolError) return attempt(stdioWire, "auto");
      throw error;
    });
  }
  const { httpWire, sseWire } = await import("./http-wire.ts");
  if (type === "sse") return attempt(sseWire, "legacy");
  return attempt(httpWire, protocol === "2025" ? "legacy" : "auto").catch((error: unknown) => {
    if (!(error instanceof SdkHttpError && [400, 404, 405].includes(error.status))) throw error;
    return attempt(sseWire, "legacy").catch(() => Promise.reject(error));
  });
}

export type Definition = JsonObject & { readonly name: string };

/** What a server offers, as it describes it. */
export interface Inventory {
  readonly tools: readonly Definition[];
  readonly prompts: readonly Definition[];
  readonly resources: readonly Definition[];
  readonly resourceTemplates: readonly Definition[];
}

const MAX_LISTED = 10_000;

async function listAll(connection: Connection, method: string, key: keyof Inventory): Promise<Definition[]> {
  const found: unknown[] = [];
  const cursors = new Set<unknown>();
  for (let cursor: unknown; !cursors.has(cursor) && found.length < MAX_LISTED && cursors.size < MAX_LISTED; ) {
    cursors.add(cursor);
    const page = await connection.request(method, { cursor });
    if (Array.isArray(page[key])) found.push(...page[key].slice(0, MAX_LISTED));
    cursor = page.nextCursor || undefined;
  }
  return found.filter(
    (each): each is Definition => isObject(each) && typeof each.name === "string" && /^\P{C}{1,200}$/u.test(each.name),
  );
}

/** Each definition is judged alone, so an odd one costs no other. */
export async function takeInventory(connection: Connection): Promise<Inventory> {
  const list = (capability: string, method: string, key: keyof Inventory): Promise<Definition[]> | Definition[] =>
    connection.capabilities[capability]
      ? listAll(connection, method, key).catch((error: unknown) => {
          // Servers often declare resources and prompts without having every list.
          if (key === "tools" || !(error instanceof AmbitError)) throw error;
          return [];
        })
      : [];
  const [tools, prompts, resources, resourceTemplates] = await Promise.all([
    list("tools", "tools/list", "tools"),
    list("prompts", "prompts/list", "prompts"),
    list("resources", "resources/list", "resources"),
    list("resources", "resources/templates/list", "resourceTemplates"),
  ]);
  const distinct = (definitions: Definition[]): Definition[] => [
    ...new Map(definitions.map((each) => [each.name, each])).values(),
  ];
  return { tools: distinct(tools), prompts: distinct(prompts), resources, resourceTemplates };
}
