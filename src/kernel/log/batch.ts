import { bulkInsert, prepared } from "../../platform/store/prepared.ts";
import type { Db } from "../../platform/store/store.ts";
import { Frontier, leafHash } from "../../protocols/merkle.ts";
import type { Change } from "../changes.ts";
import { callOf, type Draft, type Entry, sealEntry } from "./entry.ts";
import { type Head, LOWEST_STORED_LEVEL } from "./tables.ts";

const insertEntries = bulkInsert("log", ["idx", "call", "agent", "action", "outcome", "body"]);
const insertPayloads = bulkInsert("payloads", ["idx", "at", "upto", "salt", "taint", "input", "result"]);
const insertNodes = bulkInsert("log_nodes", ["level", "idx", "hash"]);
const insertChanges = bulkInsert("changes", ["epoch", "at", "topic", "key"]);
const updateHead = prepared((db, { size, frontier, epoch, payload_bytes, at }: Head) =>
  db.updateTable("log_head").set({ size, frontier, epoch, payload_bytes, at }),
);

export const frontierOf = (head: Head): Frontier => new Frontier(head.size, head.frontier.split(" ").filter(Boolean));

/** Numbers the drafts, grows the tree and writes it all. Gives the new head. */
export async function writeBatch(
  db: Db,
  head: Head,
  now: number,
  drafts: readonly Draft[],
  changes: readonly Change[],
): Promise<{ head: Head; entries: Entry[] }> {
  if (drafts.length === 0 && changes.length === 0) return { head, entries: [] };
  const tree = frontierOf(head);
  const at = Math.max(now, head.at);
  const time = new Date(at).toISOString();
  const [rows, payloads, nodes]: [unknown[], unknown[], unknown[]] = [[], [], []];
  const keepNode = (level: number, index: number, hash: string): void => {
    if (level >= LOWEST_STORED_LEVEL) nodes.push(level, index, hash);
  };
  let bytes = head.payload_bytes;
  const entries = drafts.map((draft) => {
    const entry = sealEntry(draft, tree.size, time);
    const body = JSON.stringify(entry);
    tree.append(leafHash(body), keepNode);
    rows.push(entry.index, callOf(entry.id), entry.agent, entry.action, entry.outcome, body);
    if (draft.payload) {
      const { salt, taint, input = null, result = null } = draft.payload;
      bytes += salt.length + Buffer.byteLength(input ?? "") + Buffer.byteLength(result ?? "");
      payloads.push(entry.index, at, bytes, salt, taint ? JSON.stringify(taint) : null, input, result);
    }
    return entry;
  });
  const epoch = head.epoch + changes.length;
  const next = { size: tree.size, frontier: tree.hashes.join(" "), epoch, payload_bytes: bytes, at };
  await insertEntries(db, rows);
  await insertPayloads(db, payloads);
  await insertNodes(db, nodes);
  await insertChanges(
    db,
    changes.flatMap(({ topic, key }, offset) => [head.epoch + offset + 1, at, topic, key]),
  );
  await updateHead(db, next);
  return { head: next, entries };
}
