/** What `ambit connect` notes in the state folder, for `disconnect` and `doctor`. */
import { existsSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { makePrivateFolder, writePrivateFile } from "../../platform/files.ts";
import type { ClientName } from "../../protocols/hooks.ts";

export interface Connection {
  readonly client: ClientName;
  readonly agent: string;
  /** When it was made, in milliseconds. */
  readonly at: number;
  readonly hook?: { readonly file: string; readonly command: string };
  /** Sealed, since the files as they were may hold secrets. */
  readonly undo: string;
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
