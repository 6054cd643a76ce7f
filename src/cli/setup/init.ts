import { existsSync, writeFileSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { Document, isScalar, visit } from "yaml";
import { listToolsOf } from "../../features/gateway/probe.ts";
import { findOrScaffoldKnowledge } from "../../features/knowledge/scaffold.ts";
import { configLoader } from "../../node/features.ts";
import { findConfigFile, homeFor } from "../../platform/home.ts";
import { Processes } from "../../platform/processes.ts";
import type { Secrets } from "../../platform/secrets.ts";
import { isObject } from "../../protocols/json.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import { confirm, hasTerminal, table, warn } from "../output.ts";
import type { Project } from "../project.ts";
import { secretsIn } from "../secrets.ts";
import { clientsFor } from "./clients.ts";
import { discoverServers, type Found } from "./discover.ts";
import { type Entry, variableNameFor } from "./entries.ts";
import { type Keep, withoutSecrets } from "./literal-secrets.ts";
import { pinned } from "./pin.ts";

export interface InitOptions {
  readonly user?: boolean;
  readonly yes?: boolean;
  readonly offline?: boolean;
  readonly force?: boolean;
}

interface Imported extends Found {
  readonly allow: readonly string[];
  readonly ask: readonly string[];
}

const AGENT = "coder";
const READERS = "staff";

const COMMENTS: Readonly<Record<string, string>> = {
  sources: "Documents that agents can search and read, and the roles that may.",
  mcpServers: "${NAME} is filled in from the secret store (ambit secret set NAME) or the environment.",
  roles: "Deny beats ask, and ask beats allow. A tool that no role names is not offered.",
  agents: `Connect one with: ambit connect claude --agent ${AGENT}`,
};

/** Stores each secret under a name that holds no other value. */
function keeper(server: string, secrets: Secrets, moved: Set<string>): Keep {
  return (hint, secret) => {
    const [prefix, own] = [variableNameFor(server), variableNameFor(hint)];
    const wanted = own.startsWith(prefix) ? own : variableNameFor(server, hint);
    let name = wanted;
    for (let count = 2; (secrets.get(name) ?? secret) !== secret; count++) name = `${wanted}_${count}`;
    secrets.set(name, secret);
    moved.add(name);
    return `\${${name}}`;
  };
}

/** Sorts a server's tools by their own annotations. One that cannot be listed goes under `ask` whole. */
async function classify(
  found: Found,
  list: (() => ReturnType<typeof listToolsOf>) | undefined,
  notes: string[],
): Promise<Imported> {
  const { name } = found;
  const tools = await list?.().catch((error: unknown) => {
    notes.push(`${name} did not list its tools, so all of them are under ask. ${messageOf(error)}`);
  });
  if (!tools) return { ...found, allow: [], ask: [`${name}__*`] };
  // A star in a name would be read as a pattern.
  const names = (readOnly: boolean): string[] =>
    tools
      .filter(
        ({ name, annotations }) =>
          !name.includes("*") && (isObject(annotations) && annotations.readOnlyHint === true) === readOnly,
      )
      .map((tool) => `${name}__${tool.name}`);
  return { ...found, allow: names(true), ask: names(false) };
}

function configText(file: string, servers: readonly Imported[], knowledge: object): string {
  const lists = (key: "allow" | "ask"): string[] => servers.flatMap((server) => server[key]);
  const entries = servers.map(({ name, entry }): [string, Entry] => [name, entry]);
  const values = {
    name: basename(dirname(file)).slice(0, 200) || "project",
    ...knowledge,
    mcpServers: entries.length > 0 ? Object.fromEntries(entries) : undefined,
    roles: {
      [READERS]: {
        allow: [...lists("allow"), ...servers.flatMap(({ name }) => [`${name}__resource:*`, `${name}__prompt:*`])],
      },
      [AGENT]: { inherits: [READERS], ask: lists("ask") },
    },
    agents: { [AGENT]: { roles: [AGENT] } },
  };
  if (file.endsWith(".json")) return `${JSON.stringify(values, null, 2)}\n`;
  const document = new Document(values, { aliasDuplicateObjects: false });
  visit(document, {
    Seq(_, list) {
      list.flow = JSON.stringify(list).length < 90;
    },
    Pair(_, { key }, path) {
      const comment = path.length === 2 && isScalar(key) && COMMENTS[String(key.value)];
      if (comment) Object.assign(key, { commentBefore: ` ${comment}`, spaceBefore: true });
    },
  });
  document.commentBefore = " An edit grants nothing until you put it into force with: ambit apply";
  return document.toString({ lineWidth: 0, flowCollectionPadding: false });
}

function targetFile(given: string | undefined, force: boolean): string {
  const nearest = findConfigFile(process.cwd());
  const file = resolve(given ?? (nearest && dirname(nearest) === process.cwd() ? nearest : "ambit.yaml"));
  if (existsSync(file) && !force)
    throw new AmbitError("conflict", `${file} already exists. To replace it, add --force.`);
  return file;
}

export async function init(project: Project, given: string | undefined, options: InitOptions): Promise<void> {
  const file = targetFile(given, options.force === true);
  const folder = dirname(file);
  const asks = hasTerminal() && !options.yes;
  const userLevel =
    options.user ?? (asks && (await confirm("Also import the servers in your user-level client settings?")));
  const notes: string[] = [];
  const found = discoverServers(Object.values(clientsFor(folder, process.env)), folder, userLevel, notes);

  const home = homeFor(folder, process.env);
  const [secrets, processes, moved] = [secretsIn(home), new Processes(home, process.env), new Set<string>()];
  const safe = found.map((each) => ({ ...each, entry: withoutSecrets(each.entry, keeper(each.name, secrets, moved)) }));
  let online = !options.offline && safe.length > 0;
  if (online)
    warn(
      `MCP servers found:\n${table(safe.map(({ name, entry }) => [name, entry.url ?? [entry.command, ...(entry.args ?? [])].join(" ")]))}`,
    );
  if (online && asks) online = await confirm("Start these servers once, to list their tools?");
  const servers = await Promise.all(
    safe.map(async (each) => {
      if (!online || each.entry.disabled) return classify(each, undefined, notes);
      const { entry, note } = await pinned(each.entry, folder);
      if (note) notes.push(note);
      return classify({ ...each, entry }, () => listToolsOf(each.name, entry, { folder, processes, secrets }), notes);
    }),
  ).finally(() => processes.stopAll());

  const knowledge = findOrScaffoldKnowledge(folder, [READERS]);
  if (knowledge.created.length > 0)
    notes.push(`The project had no documents, so these were started: ${knowledge.created.join(", ")}.`);
  const text = configText(file, servers, knowledge.config);
  writeFileSync(file, text);
  // A mistake can come from a file that this one names, such as a registry of context rules.
  await configLoader().fromFile(file);
  if (moved.size > 0)
    notes.push(
      `Now in the secret store: ${[...moved].join(", ")}. The clients' own files still hold them, until ambit connect removes their entries.`,
    );
  const summary = servers.map(({ name, file: from, allow, ask }) => ({ name, from, allow, ask }));
  const shown = notes.map((note) => secrets.redact(note));
  project.print({ file, agent: AGENT, servers: summary, secrets: [...moved], notes: shown }, () =>
    [
      `Wrote ${file}.`,
      ...summary.map(
        ({ name, allow, ask }) =>
          `${name}: ${allow.length} read-only tools allowed, ${ask[0]?.endsWith("*") ? "all" : ask.length} under ask.`,
      ),
      ...shown,
      "Next: ambit connect claude (or codex, cursor, vscode, claude-desktop)",
    ].join("\n"),
  );
}
