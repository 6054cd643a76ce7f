/** The tool definitions that a person has accepted. A server cannot change what agents are told behind their back. */
import type { Config } from "../../kernel/config/load.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { matchesAction } from "../../kernel/identity/rules.ts";
import type { DecisionHandler } from "../../kernel/inbox/inbox.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import type { Migrations } from "../../platform/store/migrate.ts";
import type { Db } from "../../platform/store/store.ts";
import type { Definition } from "./connect.ts";

declare module "../../platform/store/store.ts" {
  interface Tables {
    /** Both are JSON lists of definitions. */
    upstream_tools: { server: string; accepted: string; declined: string };
  }
}

export const gatewayMigrations: Migrations = {
  "gateway-1": ({ table }) =>
    table("upstream_tools", { server: "text", accepted: "text", declined: "text" }, ["server"]),
};

export const TOOL_REVIEW = "server-tools";
const inboxKey = (server: string): string => `${TOOL_REVIEW}:${server}`;

export const actionName = (server: string, tool: string): string => `${server}__${tool}`;
/** Not the bare name: `@memory` must not grant a server that happens to be called memory. */
export const groupOf = (server: string): string => `mcp:${server}`;

interface Reviewed {
  readonly accepted: readonly Definition[];
  readonly declined: readonly Definition[];
}

export async function reviewedTools(db: Db, server: string): Promise<Reviewed | undefined> {
  const row = await db.selectFrom("upstream_tools").selectAll().where("server", "=", server).executeTakeFirst();
  return (
    row && { accepted: JSON.parse(row.accepted) as Definition[], declined: JSON.parse(row.declined) as Definition[] }
  );
}

async function save(tx: Tx, server: string, reviewed: Reviewed): Promise<void> {
  const values = { accepted: JSON.stringify(reviewed.accepted), declined: JSON.stringify(reviewed.declined) };
  await tx.db
    .insertInto("upstream_tools")
    .values({ server, ...values })
    .onConflict((conflict) => conflict.column("server").doUpdateSet(values))
    .execute();
  tx.announce(TOOL_REVIEW, server);
}

const sortKeys = (_: string, value: unknown): unknown =>
  value?.constructor === Object
    ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
    : value;

/** The same text for the same definition, whatever the order of its keys. */
export const definitionText = (definition: Definition): string => JSON.stringify(definition, sortKeys, 2);

export function without(tools: readonly Definition[], others: readonly Definition[]): Definition[] {
  const known = new Set(others.map(definitionText));
  return tools.filter((tool) => !known.has(definitionText(tool)));
}

const merged = (old: readonly Definition[], next: readonly Definition[]): Definition[] => [
  ...new Map([...old, ...next].map((tool) => [tool.name, tool])).values(),
];

function wildcardGrants(config: Config, server: string, tool: Definition): boolean {
  const action = { name: actionName(server, tool.name), group: groupOf(server) };
  const patterns = Object.values(config.roles).flatMap(({ allow, ask }) => [...allow, ...ask]);
  return patterns.some((pattern) => pattern !== action.name && matchesAction(pattern, action));
}

/** Accepts a first list, and new tools that no wildcard grants. All else that differs becomes one inbox item. */
export async function reviewTools(kernel: Kernel, server: string, tools: readonly Definition[]): Promise<void> {
  await kernel.commit(async (tx) => {
    const reviewed = await reviewedTools(tx.db, server);
    if (!reviewed) return save(tx, server, { accepted: tools, declined: [] });
    const before = new Map(reviewed.accepted.map((tool) => [tool.name, tool]));
    const differing = without(tools, [...reviewed.accepted, ...reviewed.declined]);
    const held = differing.filter((tool) => before.has(tool.name) || wildcardGrants(kernel.config, server, tool));
    if (held.length < differing.length)
      await save(tx, server, { ...reviewed, accepted: merged(reviewed.accepted, without(differing, held)) });
    if (held.length === 0) return kernel.inbox.withdraw(tx, inboxKey(server));
    const { createPatch } = await import("diff");
    const patches = held.map((tool) => {
      const old = before.get(tool.name);
      const patch = createPatch(
        tool.name,
        old ? `${definitionText(old)}\n` : "",
        `${definitionText(tool)}\n`,
        "accepted",
        "offered",
        { timeout: 50 },
      );
      return patch?.slice(patch.indexOf("--- ")) ?? `${definitionText(tool)}\n`;
    });
    await kernel.inbox.raise(tx, {
      kind: TOOL_REVIEW,
      key: inboxKey(server),
      agent: "ambit",
      action: "accept_tools",
      input: { server, tools: held.map(({ name }) => name), diff: patches.join("") },
      reasons: [
        {
          rule: "tool-change",
          message: `The server "${server}" has new or changed tools. Agents get them once you approve.`,
        },
      ],
      data: { server, held },
    });
  });
}

export const decideTools: DecisionHandler = async (tx, { status }, data) => {
  const { server, held } = data as { server: string; held: Definition[] };
  const reviewed = await reviewedTools(tx.db, server);
  const list = status === "approved" ? "accepted" : "declined";
  if (reviewed && status !== "expired") await save(tx, server, { ...reviewed, [list]: merged(reviewed[list], held) });
};

/** A server that leaves the configuration starts afresh if it comes back. */
export async function forgetOtherServers(kernel: Kernel, servers: readonly string[]): Promise<void> {
  const stored = await kernel.store.db.selectFrom("upstream_tools").select("server").execute();
  for (const { server } of stored.filter(({ server }) => !servers.includes(server))) {
    await kernel.commit(async (tx) => {
      await tx.db.deleteFrom("upstream_tools").where("server", "=", server).execute();
      await kernel.inbox.withdraw(tx, inboxKey(server));
    });
  }
}
