import { dirname } from "node:path";
import { forgetConnection, readConnection } from "../../features/host/connections.ts";
import { homeFor } from "../../platform/home.ts";
import { CLIENT_NAMES, type ClientName, SERVER_NAME } from "../../protocols/hooks.ts";
import type { Project } from "../project.ts";
import { secretsIn } from "../secrets.ts";
import { clientsFor } from "./clients.ts";
import { isRelay } from "./entries.ts";
import { ownGuides, removeReadingGuide, sharedGuide } from "./reading-guide.ts";
import { restore, SettingsFile, showChanges, type TextFile } from "./settings-file.ts";
import { TERMINAL_FEATURE, type Undo, undoOf } from "./undo.ts";
import { OWN_TOOLS_RULE, removeHooks } from "./wiring.ts";

/** Needs no node, no valid configuration and no record of the connection. Edits made since are kept. */
function disconnectOne(folder: string, home: string, name: ClientName, undo: Undo, recorded: boolean): TextFile[] {
  const client = clientsFor(folder, process.env)[name];
  const serversFile = new SettingsFile(client.servers.file);
  const hooksFile = client.hooksFile ? new SettingsFile(client.hooksFile) : undefined;

  const own = [...client.servers.at, SERVER_NAME];
  const present = isRelay(SERVER_NAME, serversFile.get(own));
  // Claude Desktop's file is shared by all projects, so its entry may be another project's.
  if (present && (client.projectServers.length > 0 || serversFile.text.includes(JSON.stringify(home))))
    serversFile.set(own);
  for (const [server, entry] of Object.entries(undo.entries))
    if (serversFile.get([...client.servers.at, server]) === undefined)
      serversFile.set([...client.servers.at, server], entry);
  if (name === "codex" && recorded) serversFile.set(TERMINAL_FEATURE, undo.terminal);
  if (hooksFile) removeHooks(hooksFile);
  if (name === "claude") hooksFile?.replaceIn(["permissions", "allow"], (rule) => rule === OWN_TOOLS_RULE);
  const inUse = CLIENT_NAMES.some(
    (other) => other !== name && other !== "claude-desktop" && readConnection(home, other),
  );
  const guides = [...ownGuides(name, folder), ...(inUse ? [] : [sharedGuide(folder)])];
  for (const guide of guides) removeReadingGuide(guide);
  return [serversFile, hooksFile ?? [], guides].flat().filter((file) => file.changed);
}

export async function disconnect(project: Project, name: ClientName | undefined): Promise<void> {
  const folder = project.foundConfigFile ? dirname(project.foundConfigFile) : process.cwd();
  const home = homeFor(folder, process.env);
  const changed: string[] = [];
  for (const client of name ? [name] : CLIENT_NAMES.filter((each) => readConnection(home, each))) {
    const connection = readConnection(home, client);
    const undo = undoOf(home, connection);
    const files = disconnectOne(folder, home, client, undo, connection !== undefined);
    await showChanges(project, files, connection && secretsIn(home));
    for (const file of files) {
      const saved = undo.files[file.path];
      if (saved && saved.after === file.before) restore(file.path, saved.before);
      else restore(file.path, file.text === "" ? undefined : file.after);
      changed.push(file.path);
    }
    forgetConnection(home, client);
  }
  project.print({ changed }, () =>
    changed.length > 0
      ? "Disconnected. Start the client again. The roles in ambit.yaml were kept."
      : "Nothing was connected.",
  );
}
