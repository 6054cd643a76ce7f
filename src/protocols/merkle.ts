/** Merkle trees over SHA-256, as in RFC 9162 §2.1. Hashes are hex strings, which V8 makes faster than buffers. */
import { hash } from "node:crypto";

export type Hash = string;

const EMPTY_ROOT = hash("sha256", "");

// §2.1.1: distinct prefixes stop a leaf posing as an inner node.
export function leafHash(leaf: string | Uint8Array): Hash {
  return hash("sha256", typeof leaf === "string" ? `\0${leaf}` : Buffer.concat([Buffer.of(0), leaf]));
}

const pair = Buffer.alloc(65, 1);

function nodeHash(left: Hash, right: Hash): Hash {
  pair.write(left, 1, "hex");
  pair.write(right, 33, "hex");
  return hash("sha256", pair);
}

function fold(subtrees: readonly Hash[]): Hash {
  return subtrees.length === 0 ? EMPTY_ROOT : subtrees.reduceRight((right, left) => nodeHash(left, right));
}

/** The right edge of a growing tree: enough to append and to give the root, in logarithmic space. */
export class Frontier {
  size: number;
  readonly hashes: Hash[];

  constructor(size = 0, hashes: readonly Hash[] = []) {
    this.size = size;
    this.hashes = [...hashes];
  }

  /** `completed` hears of each subtree that this leaf fills. */
  append(leaf: Hash, completed?: (level: number, index: number, hash: Hash) => void): void {
    let node = leaf;
    for (let index = this.size++, level = 1; index % 2 === 1; level++) {
      node = nodeHash(this.hashes.pop() as Hash, node);
      index = (index - 1) / 2;
      completed?.(level, index, node);
    }
    this.hashes.push(node);
  }

  root(): Hash {
    return fold(this.hashes);
  }
}

/** Gives the hash of the complete subtree of `2 ** level` leaves at `index` within its level. */
export type Subtrees = (level: number, index: number) => Promise<Hash>;

function splitPoint(size: number): number {
  let half = 1;
  while (half * 2 < size) half *= 2;
  return half;
}

/** The root of leaves `[start, end)`, where `start` is a subtree boundary. */
async function rangeRoot(subtrees: Subtrees, start: number, end: number): Promise<Hash> {
  const parts: Hash[] = [];
  for (let at = start; at < end; ) {
    const width = splitPoint(end - at + 1);
    parts.push(await subtrees(Math.log2(width), at / width));
    at += width;
  }
  return fold(parts);
}

/** Walks from the root towards the leaf `target`, until `done`. Gives the siblings passed, lowest first. */
async function descend(
  subtrees: Subtrees,
  size: number,
  target: number,
  done: (start: number, end: number) => boolean,
): Promise<{ start: number; end: number; siblings: Hash[] }> {
  const siblings: Hash[] = [];
  let [start, end] = [0, size];
  while (!done(start, end)) {
    const middle = start + splitPoint(end - start);
    siblings.unshift(await (target < middle ? rangeRoot(subtrees, middle, end) : rangeRoot(subtrees, start, middle)));
    [start, end] = target < middle ? [start, middle] : [middle, end];
  }
  return { start, end, siblings };
}

/** §2.1.3.1. Needs `index < size`. */
export async function proveInclusion(subtrees: Subtrees, index: number, size: number): Promise<Hash[]> {
  return (await descend(subtrees, size, index, (start, end) => end - start === 1)).siblings;
}

/** §2.1.4.1. Needs `0 < oldSize <= size`. */
export async function proveConsistency(subtrees: Subtrees, oldSize: number, size: number): Promise<Hash[]> {
  const { start, end, siblings } = await descend(subtrees, size, oldSize - 1, (_, end) => end === oldSize);
  return start === 0 ? siblings : [await rangeRoot(subtrees, start, end), ...siblings];
}

export interface TreeHead {
  readonly size: number;
  readonly root: Hash;
}

const isHash = (value: string): boolean => /^[0-9a-f]{64}$/.test(value);
const half = (value: number): number => Math.floor(value / 2);

/**
 * The climb that both verifiers share, from `node` in a level whose last node is `last`.
 * Gives the root, and the root of the tree that ends at `node`; nothing if the path has the wrong length.
 */
function climb(node: number, last: number, start: Hash, path: readonly Hash[]): [Hash, Hash] | undefined {
  if (!isHash(start) || !path.every(isHash)) return undefined;
  let [root, prefixRoot] = [start, start];
  for (const sibling of path) {
    if (last === 0) return undefined;
    if (node % 2 === 1 || node === last) {
      [root, prefixRoot] = [nodeHash(sibling, root), nodeHash(sibling, prefixRoot)];
      while (node % 2 === 0 && node !== 0) [node, last] = [half(node), half(last)];
    } else {
      root = nodeHash(root, sibling);
    }
    [node, last] = [half(node), half(last)];
  }
  return last === 0 ? [root, prefixRoot] : undefined;
}

/** §2.1.3.2. */
export function verifyInclusion(leaf: Hash, index: number, proof: readonly Hash[], head: TreeHead): boolean {
  if (!Number.isSafeInteger(index) || !Number.isSafeInteger(head.size) || index < 0 || index >= head.size) return false;
  return climb(index, head.size - 1, leaf, proof)?.[0] === head.root;
}

/** §2.1.4.2. A proof from the empty tree says nothing, and is refused. */
export function verifyConsistency(older: TreeHead, newer: TreeHead, proof: readonly Hash[]): boolean {
  if (![older.size, newer.size].every(Number.isSafeInteger) || older.size < 1 || older.size > newer.size) return false;
  if (older.size === newer.size) return proof.length === 0 && older.root === newer.root;
  let [node, last] = [older.size - 1, newer.size - 1];
  while (node % 2 === 1) [node, last] = [half(node), half(last)];
  const [start = "", ...path] = node === 0 ? [older.root, ...proof] : proof;
  const roots = climb(node, last, start, path);
  return roots?.[0] === newer.root && roots[1] === older.root;
}
