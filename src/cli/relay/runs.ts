/** Chooses the run that a relay starts in, before any call has named its conversation. */
import { execFileSync } from "node:child_process";
import { hash } from "node:crypto";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readConnection, soleRunOf } from "../../features/host/connections.ts";
import { isAlive } from "../../platform/home.ts";
import { type ClientName, conversationKey } from "../../protocols/hooks.ts";

/** The parent process, told apart from any other that has had its id. */
function parentName(): string {
  const { ppid, platform } = process;
  if (platform === "win32") return `${ppid}-${new Date().toISOString().slice(0, 10)}`;
  const birth =
    platform === "linux"
      ? readFileSync("/proc/sys/kernel/random/boot_id", "utf8") +
        readFileSync(`/proc/${ppid}/stat`, "utf8").split(") ").at(-1)?.split(" ")[19]
      : execFileSync("ps", ["-o", "lstart=", "-p", String(ppid)], { encoding: "utf8" });
  return `${ppid}-${hash("sha256", birth).slice(0, 8)}`;
}

/** Relays that one program runs side by side get a run each, and a restarted one takes over the run that was left. */
function runOfParent(home: string, agent: string): string {
  const [folder, parent] = [join(home, "relays"), parentName()];
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  for (let slot = 1; ; slot++) {
    const key = `process:${parent}:${slot}`;
    const file = join(folder, hash("sha256", `${agent} ${key}`));
    try {
      writeFileSync(file, String(process.pid), { flag: "wx", mode: 0o600 });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
      if (isAlive(Number(readFileSync(file, { encoding: "utf8", flag: "a+" })) || process.pid)) continue;
      writeFileSync(file, String(process.pid));
    }
    process.once("exit", () => rmSync(file, { force: true }));
    return key;
  }
}

/** `known` is whether the key names a conversation, whose receipts still hold. */
export function firstRun(home: string, agent: string, client: ClientName | undefined): { key: string; known: boolean } {
  const session = process.env.CLAUDE_CODE_SESSION_ID;
  if (client === "claude" && session) return { key: conversationKey(client, session), known: true };
  const sole = client && soleRunOf(client);
  if (client && sole) return { key: readConnection(home, client)?.run ?? sole, known: false };
  return { key: runOfParent(home, agent), known: false };
}
