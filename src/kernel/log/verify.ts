/** Export and verification. An export is one entry a line, byte for byte as hashed, then a signed checkpoint. */
import { type Checkpoint, openCheckpoint } from "../../protocols/checkpoint.ts";
import { isObject, type JsonObject } from "../../protocols/json.ts";
import { Frontier, leafHash, type TreeHead } from "../../protocols/merkle.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { Checkpoints } from "./checkpoints.ts";
import { callOf, payloadDigest } from "./entry.ts";
import type { LogReader } from "./reader.ts";

export interface Verified extends TreeHead {
  readonly key: string;
}

/** What the verifier already holds: the log's verifier key, and an earlier signed checkpoint. */
export interface Trusted {
  readonly key?: string;
  readonly since?: string;
}

const invalid = (message: string): AmbitError => new AmbitError("log_invalid", message);

function parseLine(line: string, index: number): JsonObject {
  try {
    const value: unknown = JSON.parse(line);
    if (isObject(value)) return value;
  } catch {}
  throw invalid(`Entry ${index} is not a JSON object: the log was cut off or edited.`);
}

/** Rebuilds the tree from its leaves, and notes the root at each size that a checkpoint names. */
class Rebuild {
  readonly tree = new Frontier();
  readonly #roots: Map<number, string | undefined>;

  constructor(sizes: readonly number[]) {
    this.#roots = new Map(sizes.map((size) => [size, size === 0 ? this.tree.root() : undefined]));
  }

  add(line: string, entry: JsonObject): void {
    if (entry.index !== this.tree.size) {
      throw invalid(
        `Entry ${Number(entry.index)} stands where entry ${this.tree.size} should: one was dropped or moved.`,
      );
    }
    this.tree.append(leafHash(line));
    if (this.#roots.has(this.tree.size)) this.#roots.set(this.tree.size, this.tree.root());
  }

  expect({ size, root }: TreeHead, name: string): void {
    if (size > this.tree.size) throw invalid(`The log has ${this.tree.size} entries, but ${name} covers ${size}.`);
    if ((size === this.tree.size ? this.tree.root() : this.#roots.get(size)) !== root) {
      throw invalid(`The first ${size} entries do not match ${name}: the log was edited or rewritten.`);
    }
  }
}

export async function* exportLog(log: LogReader, checkpoints: Checkpoints): AsyncGenerator<string> {
  const { size, note, key } = await checkpoints.sign();
  for await (const page of log.pages(0, size)) yield page.map((row) => `${row.body}\n`).join("");
  yield `${JSON.stringify({ checkpoint: note, key })}\n`;
}

/** Without `key` or `since` this shows only that the export is whole, not who signed it. */
export async function verifyExport(lines: AsyncIterable<string>, trusted: Trusted = {}): Promise<Verified> {
  const rebuild = new Rebuild(trusted.since ? [Number(trusted.since.split("\n")[1])] : []);
  let closing: { checkpoint: string; key: string } | undefined;
  for await (const line of lines) {
    if (line === "") continue;
    if (closing) throw invalid("The export goes on after its checkpoint.");
    const value = parseLine(line, rebuild.tree.size);
    if (typeof value.checkpoint !== "string") rebuild.add(line, value);
    else closing = { checkpoint: value.checkpoint, key: String(value.key) };
  }
  if (!closing) throw invalid("The export does not end with a signed checkpoint: it was cut off.");
  const key = trusted.key ?? closing.key;
  const { size, root } = openCheckpoint(closing.checkpoint, key);
  if (size < rebuild.tree.size)
    throw invalid(`The export has entries that its checkpoint of size ${size} does not cover.`);
  rebuild.expect({ size, root }, "its checkpoint");
  if (trusted.since) rebuild.expect(openCheckpoint(trusted.since, key), "the earlier checkpoint");
  return { size, root, key };
}

/** Payloads can be large, so few are read at a time. */
const PAYLOADS_AT_ONCE = 50;

async function verifyPayloads(log: LogReader, entries: readonly JsonObject[]): Promise<void> {
  for (let at = 0; at < entries.length; at += PAYLOADS_AT_ONCE) {
    const some = entries.slice(at, at + PAYLOADS_AT_ONCE);
    const payloads = await log.payloads(some.map((entry) => Number(entry.index)));
    for (const entry of some) {
      const kept = payloads.get(Number(entry.index));
      if (kept && (["input", "result"] as const).some((part) => payloadDigest(kept.salt, kept[part]) !== entry[part])) {
        throw invalid(`The kept payload of entry ${entry.index} does not match its digest.`);
      }
    }
  }
}

/** Checks the node's own store: every entry, its filter columns and its kept payload. */
export async function verifyStore(
  log: LogReader,
  checkpoints: Checkpoints,
  { key = checkpoints.verifierKey, since }: Trusted,
): Promise<Verified> {
  if (key !== checkpoints.verifierKey) throw invalid(`This log is signed by another key: ${checkpoints.verifierKey}`);
  const earlier: [Checkpoint | undefined, string][] = [
    [await checkpoints.lastStored(), "the last stored checkpoint"],
    [since ? openCheckpoint(since, key) : undefined, "the earlier checkpoint"],
  ];
  const head = await log.head();
  const rebuild = new Rebuild(earlier.flatMap(([checkpoint]) => checkpoint?.size ?? []));
  for await (const page of log.pages(0, head.size)) {
    const entries = page.map((row) => {
      const entry = parseLine(row.body, row.idx);
      rebuild.add(row.body, entry);
      const same = (["agent", "action", "outcome"] as const).every((column) => row[column] === entry[column]);
      if (!same || row.call !== callOf(String(entry.id))) throw invalid(`The columns of entry ${row.idx} were edited.`);
      return entry;
    });
    await verifyPayloads(log, entries);
  }
  rebuild.expect(head, "the log's head");
  for (const [checkpoint, name] of earlier) if (checkpoint) rebuild.expect(checkpoint, name);
  return { ...head, key };
}
