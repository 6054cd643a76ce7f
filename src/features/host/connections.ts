/** What `ambit connect` notes in the state folder, for `disconnect`, `doctor` and the relay. */
import { existsSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { makePrivateFolder, writePrivateFile } from "../../platform/files.ts";
import { type ClientName, conversationKey } from "../../protocols/hooks.ts";

export interface Connection {
  readonly client: ClientName;
  readonly agent: string;
  /** When it was made, in milliseconds. */
  readonly at: number;
  /** For a client that names no conversation: the key of its one run. */
  readonly run?: string;
  readonly hook?: { readonly file: string; readonly command: string };
  /** Sealed, since the files as they were may hold secrets. */
  readonly undo: string;
}

/** Some clients name no conversation, and reopen old ones after a restart. One run for all of them loses no label. */
export function soleRunOf(client: ClientName): string | undefined {
  return client === "claude" || client === "codex" ? undefined : conversationKey(client, "all");
}

const fileOf = (home: string, client: ClientName): string => join(home, "connections", `${client}.json`);

export function readConnection(home: string, client: ClientName): Connection | undefined {
  const file = fileOf(home, client);
  return existsSync(file) ? (JSON.parse(readFileSync(file, "utf8")) as Connection) : undefined;
}

export function saveConnection(home: string, connection: Connection): void {
  const file = fileOf(home, connection.client);
  makePrivateFolder(dirname(file));
  writePrivateFile(file, JSON.stringify(connection));
}

export function forgetConnection(home: string, client: ClientName): void {
  rmSync(fileOf(home, client), { force: true });
}
