/** Tells a recorded restore from a rewrite. The key's holder could write such a record, so it explains and never excuses. */
import { z } from "zod";
import { parseInput } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { leafHash, proveInclusion, type TreeHead, verifyConsistency, verifyInclusion } from "../../protocols/merkle.ts";
import type { Restore } from "./tables.ts";

export const proofSchema = z.array(z.hex().length(64)).max(128);
const recordSchema = z.object({ entry: z.string().max(2000), proof: proofSchema });
const entrySchema = z.object({
  action: z.literal("restore"),
  outcome: z.literal("succeeded"),
  at: z.iso.datetime(),
  detail: z.object({ size: z.int().min(0), root: z.string() }),
});

/** This node's last restore entry below `before`, with its inclusion proof in the log of `size` entries. */
export async function recordOfRestore(
  { store, log }: Kernel,
  before: number,
  size: number,
): Promise<z.output<typeof recordSchema> | undefined> {
  const [last] = await log.list({ action: "restore", outcome: "succeeded", before: Math.min(before, size), limit: 1 });
  if (!last) return undefined;
  const row = await store.db.selectFrom("log").select("body").where("idx", "=", last.index).executeTakeFirstOrThrow();
  return { entry: row.body, proof: await proveInclusion(log.subtrees, last.index, size) };
}

/** The restore that accounts for `now` not extending the `witnessed` size. Throws if the peer cannot show one. */
export async function restoreBehind(
  { store }: Kernel,
  did: string,
  { witnessed, now }: { witnessed: number; now: TreeHead },
  ask: (action: string, input: unknown) => Promise<unknown>,
): Promise<Restore | undefined> {
  const { entry, proof } = parseInput(recordSchema, await ask("last_restore", { before: witnessed, size: now.size }));
  const { at, detail: backup } = parseInput(entrySchema, JSON.parse(entry));
  if (backup.size >= witnessed || !verifyInclusion(leafHash(entry), backup.size, proof, now)) return undefined;
  const isKept = async (head: TreeHead): Promise<boolean> => {
    if (head.size === 0 || head.size > now.size) return head.size === 0;
    const answer = await ask("checkpoint_since", { since: head.size, until: now.size });
    return verifyConsistency(head, now, parseInput(z.object({ proof: proofSchema }), answer).proof);
  };
  const heads = store.db.selectFrom("witnessed_heads").select(["size", "root"]).where("did", "=", did).limit(1);
  const below = await heads.where("size", "<=", backup.size).orderBy("size", "desc").executeTakeFirst();
  const above = await heads.where("size", ">", backup.size).orderBy("size").executeTakeFirst();
  // What was witnessed before the backup must stand. If what came after it stands too, the cut is somewhere else.
  const explains = (await isKept(backup)) && (!below || (await isKept(below))) && !(above && (await isKept(above)));
  return explains ? { at, ...backup, lost: witnessed - backup.size, confirmed: below?.size ?? 0 } : undefined;
}
