/** Whom a task acts as. */
import { hash } from "node:crypto";
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { issueCredential, type Principal } from "../../kernel/identity/credentials.ts";
import { CLEAN, mergeTaint } from "../../kernel/labels.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { Task } from "./task.ts";

/** Only the node chooses a credential's id. */
const PREFIX = "tasks.";

/** Nothing, if the task acts as its parent does. */
export function principalOf({ config }: Kernel, { agent, type }: Task, parent: Caller): Principal | undefined {
  if (parent.kind !== "person" && parent.name === agent) return undefined;
  return { kind: "agent", name: agent, ...(!Object.hasOwn(config.agents, agent) && { roles: [], type }) };
}

export const standsInForTasks = (caller: Caller): boolean => caller.run.startsWith(PREFIX);

/**
 * The credential with which the node launches and merges a task: its agent's, under its parent, with the labels of
 * both. It has no token. Tasks that are alike in these share one, so "approve for this run" covers them all.
 */
export async function standInFor(kernel: Kernel, task: Task): Promise<string> {
  const parent = await kernel.identity.authenticate({ credential: task.spec.parent });
  const [principal, taint] = [principalOf(kernel, task, parent), mergeTaint(parent.taint, task.taint ?? CLEAN)];
  const id = PREFIX + hash("sha256", JSON.stringify([parent.run, principal, taint])).slice(0, 24);
  try {
    await kernel.identity.authenticate({ credential: id });
  } catch (error) {
    if (!(error instanceof AmbitError)) throw error;
    const wanted = { id, runKey: id, parent: parent.run, principal, taint, note: "launches and merges tasks" };
    await kernel.commit((tx) => issueCredential(tx, wanted));
  }
  return id;
}
