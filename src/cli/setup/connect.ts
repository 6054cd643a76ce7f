import { dirname } from "node:path";
import type { AmbitClient } from "../../client/client.ts";
import { readConnection, saveConnection, soleRunOf } from "../../features/host/connections.ts";
import { unknownName } from "../../kernel/config/document.ts";
import { type Config, snapshotDigest } from "../../kernel/config/load.ts";
import { configLoader } from "../../node/features.ts";
import { type ClientName, SERVER_NAME } from "../../protocols/hooks.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { ensureNode } from "../detach.ts";
import { confirm, hasTerminal } from "../output.ts";
import type { Project } from "../project.ts";
import { secretsIn } from "../secrets.ts";
import { type Client, clientsFor } from "./clients.ts";
import { openConfig } from "./config-edit.ts";
import { isRelay, serverNameFor } from "./entries.ts";
import { addReadingGuide, guideFor } from "./reading-guide.ts";
import { addRole, rulesOf, type Server } from "./rules.ts";
import { SettingsFile, showChanges } from "./settings-file.ts";
import { sealUndo, TERMINAL_FEATURE, type Undo, undoOf } from "./undo.ts";
import { addHooks, hookCommand, OWN_TOOLS_RULE, relayEntry, type Wiring } from "./wiring.ts";

export interface ConnectOptions {
  readonly agent?: string;
  readonly yes?: boolean;
  readonly dryRun?: boolean;
  readonly keepDirect?: boolean;
}

const NEXT_STEP: Partial<Record<ClientName, string>> = {
  claude: "Start Claude Code again, and accept the ambit server when it asks.",
  codex:
    "Start Codex again, trust this project, and trust the hooks with /hooks. Until then Codex skips them in silence.",
};

function agentIn({ agents, snapshot }: Config, given: string | undefined): string {
  const names = Object.keys(agents);
  const agent = given ?? (names.length === 1 ? names[0] : undefined);
  if (agent !== undefined && names.includes(agent)) return agent;
  const problem =
    given === undefined
      ? `Say with --agent which agent the client acts as: ${names.join(", ") || "there is none yet"}.`
      : unknownName("agent", given, names);
  throw new AmbitError("not_found", `${problem} Agents are listed in ${snapshot.name}.`);
}

async function serversBehind(operator: AmbitClient): Promise<Server[]> {
  return (await operator.call("list_servers")).map(({ name, state, tools }) => ({
    name,
    ready: state === "ready" && tools.length > 0,
    tools: tools.map((tool) => tool.name.slice(name.length + 2)),
  }));
}

/** Removes the entries by which the client could still reach a server around Ambit. Gives notes on those that stay. */
function removeDirect(
  client: Client,
  file: SettingsFile,
  servers: readonly Server[],
  options: ConnectOptions,
  undo: Undo,
): string[] {
  const notes: string[] = [];
  const behind = (name: string): Server | undefined => servers.find((server) => server.name === serverNameFor(name));
  for (const [name, entry] of Object.entries(file.object(client.servers.at))) {
    const server = behind(name);
    if (!server || name === SERVER_NAME) continue;
    if (!server.ready)
      notes.push(`${name} keeps its direct entry: it has not listed its tools through Ambit. See: ambit doctor`);
    else if (options.keepDirect) notes.push(`${name} can still be called around Ambit, by its direct entry.`);
    else {
      undo.entries[name] = entry;
      file.set([...client.servers.at, name]);
      notes.push(`${name} is reached through Ambit, in place of its direct entry.`);
    }
  }
  for (const { file: path, at } of client.userServers.filter((list) => list !== client.servers))
    for (const name of Object.keys(new SettingsFile(path).object(at)).filter(behind))
      notes.push(`${name} can still be called around Ambit, by its entry in ${path}, which other projects may use.`);
  return notes;
}

/** Every file is read and edited in memory first, so a fault in one leaves them all as they were. */
export async function connect(project: Project, name: ClientName, options: ConnectOptions): Promise<void> {
  const { configFile, home } = project;

  const client = clientsFor(dirname(configFile), process.env)[name];
  const serversFile = new SettingsFile(client.servers.file);
  const hooksFile = client.hooksFile ? new SettingsFile(client.hooksFile) : undefined;
  const [ambitFile, guide] = [openConfig(configFile), guideFor(name, dirname(configFile))];
  const loader = configLoader();
  const config = await loader.fromFile(configFile);
  const agent = agentIn(config, options.agent);
  const taken = serversFile.get([...client.servers.at, SERVER_NAME]);
  if (taken !== undefined && !isRelay(SERVER_NAME, taken))
    throw new AmbitError(
      "conflict",
      `${serversFile.path} already has another server named "${SERVER_NAME}". Rename or remove it.`,
    );

  const operator = project.client(undefined, await ensureNode(configFile, home));
  // Applying our edit must not bring with it one that the user has not seen.
  if ((await operator.call("plan_config", { file: configFile })).changed)
    throw new AmbitError("conflict", `${configFile} has changes that are not in force. Review them first: ambit apply`);

  const servers = await serversBehind(operator);
  const rules = rulesOf(client, servers);
  if (hooksFile) rules.allow.unshift("@host");
  const notes = addRole(ambitFile, config, agent, `${agent.slice(0, 48)}-in-${name}`.slice(0, 64), rules);
  for (const server of servers.filter(({ ready }) => !ready))
    notes.push(
      `${server.name} has not listed its tools, so rules for single tools were not carried over. Connect again once it has.`,
    );

  const earlier = readConnection(home, name);
  const undo = undoOf(home, earlier);
  const wiring: Wiring = { client, agent, configFile, home, holdSeconds: config.approvals.holdSeconds };
  serversFile.set([...client.servers.at, SERVER_NAME], relayEntry(wiring));
  notes.push(...removeDirect(client, serversFile, servers, options, undo));
  if (hooksFile) addHooks(hooksFile, wiring);
  // Ambit asks for its own tools, so the client need not ask as well.
  if (name === "claude")
    hooksFile?.replaceIn(["permissions", "allow"], (rule) => rule === OWN_TOOLS_RULE, OWN_TOOLS_RULE);
  if (name === "codex") {
    // No hook fires for what is typed into a running terminal.
    if (!earlier) undo.terminal = serversFile.get(TERMINAL_FEATURE);
    serversFile.set(TERMINAL_FEATURE, false);
  }
  if (client.projectServers.length > 0) addReadingGuide(guide);

  const clientFiles = [serversFile, hooksFile ?? [], guide].flat().filter((file) => file.changed);
  const files = ambitFile.changed ? [ambitFile, ...clientFiles] : clientFiles;
  const proposed = await loader.compile({ ...config.snapshot, text: ambitFile.text }, config.folder, 0);
  await showChanges(project, files, secretsIn(home));
  const result = { client: name, agent, changed: files.map(({ path }) => path), notes };
  if (options.dryRun) return project.print(result, () => [...notes, "Nothing was changed."].join("\n"));
  if (files.length > 0 && !options.yes && hasTerminal() && !(await confirm("Make these changes?")))
    throw new AmbitError("declined", "Nothing was changed.");

  for (const { path, before, after } of clientFiles) {
    const first = undo.files[path];
    // A file that was edited between two connections has no earlier text to go back to.
    if (first ? first.after === before : !earlier) undo.files[path] = { before: first ? first.before : before, after };
    else delete undo.files[path];
  }
  const hook = hooksFile && { file: hooksFile.path, command: hookCommand(wiring) };
  const at = earlier?.agent === agent && !hooksFile?.changed ? earlier.at : Date.now();
  // Connecting again is how a person lets a client back in after revoking its one run.
  const sole = soleRunOf(name);
  const run = sole && (await operator.call("open_run", { agent, key: sole, skipRevoked: true })).key;
  saveConnection(home, { client: name, agent, at, run, hook, undo: sealUndo(home, undo) });
  ambitFile.save();
  if (ambitFile.changed)
    await operator.call("apply_config", { file: configFile, digest: snapshotDigest(proposed.snapshot) });
  for (const file of clientFiles) file.save();
  project.print(result, () =>
    [
      ...notes,
      `${client.title} is connected as ${agent}. ${NEXT_STEP[name] ?? "Start it again."}`,
      "To watch and approve: ambit open",
      `To undo: ambit disconnect ${name}`,
    ].join("\n"),
  );
}
