import type { Connection } from "../../features/host/connections.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { secretsIn } from "../secrets.ts";

/** What `disconnect` needs to put a client's files back. */
export interface Undo {
  /** By path. A file that still reads as `after` gets `before` back, byte for byte. */
  files: Record<string, { readonly before?: string; readonly after: string }>;
  /** The direct entries that were removed, by name. */
  entries: JsonObject;
  /** Codex's `features.unified_exec_tty`, if the user had set it. */
  terminal?: unknown;
}

export const TERMINAL_FEATURE = ["features", "unified_exec_tty"];
const CONTEXT = "connection";

export const sealUndo = (home: string, undo: Undo): string => secretsIn(home).seal(JSON.stringify(undo), CONTEXT);

export function undoOf(home: string, connection: Connection | undefined): Undo {
  return connection
    ? (JSON.parse(secretsIn(home).unseal(connection.undo, CONTEXT)) as Undo)
    : { files: {}, entries: {} };
}
