/** Clients drop hooks in silence: when one is untrusted, switched off, or shares its file with a mistake. */
import { existsSync } from "node:fs";
import type { Finding, Kernel } from "../../kernel/feature.ts";
import { readText } from "../../platform/files.ts";
import { runKeyOf } from "../../platform/keys.ts";
import type { Migrations } from "../../platform/store/migrate.ts";
import { CLIENT_NAMES, conversationKey } from "../../protocols/hooks.ts";
import { type Connection, readConnection } from "./connections.ts";

declare module "../../platform/store/store.ts" {
  interface Tables {
    /** When each run's hook last fired, to within `PULSE_MS`. */
    host_hooks: { run: string; agent: string; seen_at: number };
  }
}

export const hostMigrations: Migrations = {
  "host-1": ({ table }) => table("host_hooks", { run: "text", agent: "text", seen_at: "bigint" }, ["run"]),
};

export const PULSE_MS = 30_000;
/** The hook fires before a call, which the client may then put to the user, and Ambit may then hold. */
const SILENCE_MS = 3_600_000;

const ADVICE: Readonly<Record<string, string>> = {
  claude:
    "Look at /hooks in Claude Code. --bare, disableAllHooks and an invalid value in the same file each switch hooks off.",
  codex: "Trust the project and, with /hooks, its hooks. features.hooks = false also switches them off.",
};

/** The client's conversations since it was connected, newest first. */
function conversations({ store }: Kernel, { client, agent }: Connection) {
  return store.db
    .selectFrom("credentials")
    .leftJoin("host_hooks", "host_hooks.run", "credentials.id")
    .select(["credentials.id", "credentials.run_key", "host_hooks.seen_at"])
    .where("credentials.agent", "=", agent)
    .orderBy("credentials.created_at", "desc")
    .limit(500)
    .execute()
    .then((rows) => rows.filter(({ run_key }) => run_key?.startsWith(runKeyOf(agent, conversationKey(client, "")))));
}

async function finding(kernel: Kernel, connection: Connection): Promise<Finding> {
  const { client, agent, hook, at } = connection;
  const say = (status: Finding["status"], message: string): Finding => ({
    subject: `client ${client}`,
    status,
    message,
  });
  if (!hook) return say("ok", `connected as ${agent}; its built-in tools do not pass the gate`);
  if (!existsSync(hook.file) || !readText(hook.file).includes(JSON.stringify(hook.command)))
    return say("error", `Its hook is gone from ${hook.file}. Put it back: ambit connect ${client} --agent ${agent}`);
  const seen = new Map((await conversations(kernel, connection)).map(({ id, seen_at }) => [id, seen_at ?? 0]));
  const calls = await kernel.log.list({ agent, limit: 1000 });
  const last = calls.find(({ credential }) => seen.has(credential ?? ""));
  const calledAt = last ? Date.parse(last.at) : 0;
  if (calledAt > at && calledAt - (seen.get(last?.credential ?? "") ?? 0) > SILENCE_MS)
    return say(
      "error",
      `It calls Ambit's tools but its hook is not firing, so its shell, reads and edits pass no gate. ${ADVICE[client]}`,
    );
  const firedAt = Math.max(0, ...seen.values());
  if (firedAt < at)
    return say(
      "warning",
      `Its hook has not fired since it was connected, which is a fault only if the client has run. ${ADVICE[client]}`,
    );
  return say("ok", `connected as ${agent}; its hook last fired at ${new Date(firedAt).toISOString()}`);
}

export function clientHealth(kernel: Kernel): Promise<Finding[]> {
  const connections = CLIENT_NAMES.flatMap((client) => readConnection(kernel.home, client) ?? []);
  return Promise.all(connections.map((connection) => finding(kernel, connection)));
}
