import type { Kernel } from "../../kernel/feature.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { type Draft, newSalt } from "../../kernel/log/entry.ts";
import { newId } from "../../platform/ids.ts";

interface Chore extends Pick<Draft, "agent" | "parent" | "detail" | "code"> {
  readonly action: "clean_up_task" | "remove_enclave";
}

/**
 * Logs what the node has tidied up for an agent, as failed if it has a `code`. It is owed for a call that the gate
 * allowed, and is done in spite of a halt or a revocation, so there is nothing left for the gate to decide.
 */
export function logChore({ config }: Kernel, tx: Tx, chore: Chore): void {
  const outcome = chore.code ? "failed" : "succeeded";
  // Listings show an entry by its input.
  const payload = { salt: newSalt(), input: JSON.stringify(chore.detail) };
  tx.append({
    ...chore,
    payload,
    id: newId(),
    kind: "agent",
    via: "job",
    decision: "allow",
    outcome,
    config: config.version,
  });
}
