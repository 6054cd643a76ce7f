/**
 * Tells the relay which conversation a call belongs to. Codex names it in each call. Claude Code names only the tool
 * call, and keeps one relay across `/clear` and `/resume`, so the hook, which knows both, leaves a note.
 */
import { hash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { conversationKey } from "../../protocols/hooks.ts";
import { isObject, type JsonObject } from "../../protocols/json.ts";

const STALE_MS = 7 * 24 * 3_600_000;

const folderOf = (home: string): string => join(home, "calls");
const noteOf = (home: string, use: string): string => join(folderOf(home), hash("sha256", use));

export function noteCall(home: string, use: string, session: string): void {
  mkdirSync(folderOf(home), { recursive: true, mode: 0o700 });
  writeFileSync(noteOf(home, use), session, { mode: 0o600 });
}

/** Removes the notes of calls that the client never made. */
export function sweepNotes(home: string): void {
  mkdirSync(folderOf(home), { recursive: true, mode: 0o700 });
  for (const file of readdirSync(folderOf(home)).map((name) => join(folderOf(home), name)))
    if (Date.now() - (statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0) > STALE_MS)
      rmSync(file, { force: true });
}

/** The key of the conversation that a request's `_meta` belongs to, if that can be told. */
export function conversationOfCall(home: string, meta: JsonObject): string | undefined {
  const [turn, use] = [meta["x-codex-turn-metadata"], meta["claudecode/toolUseId"]];
  if (isObject(turn) && typeof turn.session_id === "string") return conversationKey("codex", turn.session_id);
  if (typeof use !== "string") return undefined;
  const note = noteOf(home, use);
  if (!statSync(note, { throwIfNoEntry: false })) return undefined;
  const session = readFileSync(note, "utf8");
  rmSync(note, { force: true });
  return conversationKey("claude", session);
}
