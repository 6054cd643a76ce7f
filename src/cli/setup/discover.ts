/** Collects the MCP servers that the user's clients already have. */
import { isDeepStrictEqual } from "node:util";
import type { Client } from "./clients.ts";
import { type Entry, entryFrom, isRelay, serverNameFor } from "./entries.ts";
import { SettingsFile } from "./settings-file.ts";

export interface Found {
  readonly name: string;
  readonly file: string;
  readonly entry: Entry;
}

/** The project's files come first. A server that several clients share is taken once. */
export function discoverServers(
  clients: readonly Client[],
  folder: string,
  userLevel: boolean,
  notes: string[],
): Found[] {
  const found: Found[] = [];
  const lists = (["projectServers", "userServers"] as const)
    .slice(0, userLevel ? 2 : 1)
    .flatMap((level) => clients.flatMap((client) => client[level].map((list) => ({ client, ...list }))));
  for (const { client, file, at } of lists) {
    for (const [given, raw] of Object.entries(new SettingsFile(file).object(at))) {
      if (isRelay(given, raw)) continue;
      const entry = entryFrom(raw, folder);
      if (typeof entry === "string") {
        notes.push(`${given} in ${file} was left out: ${entry}.`);
        continue;
      }
      const wanted = serverNameFor(given);
      const same = found.some((other) => other.name.startsWith(wanted) && isDeepStrictEqual(other.entry, entry));
      if (same) continue;
      let name = wanted;
      for (let count = 1; found.some((other) => other.name === name); count++)
        name = `${wanted.slice(0, 44)}-${client.name}${count > 1 ? `-${count}` : ""}`;
      if (name !== given) notes.push(`${given} in ${file} is named ${name} here.`);
      found.push({ name, file, entry });
    }
  }
  return found;
}
