import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { openCheckpoint } from "../../src/protocols/checkpoint.ts";
import { privateKeyFromSeed } from "../../src/protocols/ed25519.ts";
import { canonicalJson } from "../../src/protocols/jcs.ts";
import * as merkle from "../../src/protocols/merkle.ts";
import { openNote, signNote } from "../../src/protocols/signed-note.ts";
import { findVectors } from "../support/programs.ts";

const [merkleFolder, jcsFolder] = ["merkle", "jcs"].map(findVectors);
const read = (...path) => readFileSync(join(...path), "utf8");
const hex = (base64) => Buffer.from(base64 ?? "", "base64").toString("hex");

describe.skipIf(!merkleFolder)("Merkle vectors", () => {
  const load = (name) => JSON.parse(read(merkleFolder, name));

  test("roots", () => {
    const { leaves, rootsBySize } = load("tree.json");
    const tree = new merkle.Frontier();
    const roots = [tree.root()];
    for (const leaf of leaves) {
      tree.append(merkle.leafHash(Buffer.from(leaf, "hex")));
      roots.push(tree.root());
    }
    expect(roots).toEqual(rootsBySize);
  });

  test("inclusion", () => {
    for (const { name, leafIdx, treeSize, root, leafHash, proof, wantErr } of load("inclusion.json")) {
      expect(
        merkle.verifyInclusion(hex(leafHash), leafIdx, (proof ?? []).map(hex), { size: treeSize, root: hex(root) }),
        name,
      ).toBe(!wantErr);
    }
  });

  test("consistency", () => {
    for (const { name, size1, size2, root1, root2, proof, wantErr } of load("consistency.json")) {
      const [older, newer] = [
        { size: size1, root: hex(root1) },
        { size: size2, root: hex(root2) },
      ];
      expect(merkle.verifyConsistency(older, newer, (proof ?? []).map(hex)), name).toBe(!wantErr);
    }
  });

  test("every proof that we make leads to the published roots", async () => {
    const { nodeHashes, rootsBySize } = load("tree.json");
    const subtrees = async (level, index) => nodeHashes[level][index];
    const head = (size) => ({ size, root: rootsBySize[size] });
    for (let size = 1; size <= 8; size++) {
      for (let at = 0; at < size; at++) {
        expect(
          merkle.verifyInclusion(nodeHashes[0][at], at, await merkle.proveInclusion(subtrees, at, size), head(size)),
        ).toBe(true);
        expect(
          merkle.verifyConsistency(head(at + 1), head(size), await merkle.proveConsistency(subtrees, at + 1, size)),
        ).toBe(true);
      }
    }
  });

  test("signed notes", () => {
    for (const { note, verifierKey, signerKey, checkpoint } of load("signed-notes.json")) {
      const text = openNote(note, verifierKey);
      expect(() => openNote(`x${note}`, verifierKey)).toThrow(/no valid signature/);
      if (checkpoint) expect(openCheckpoint(note, verifierKey)).toEqual({ ...checkpoint, root: hex(checkpoint.root) });
      if (!signerKey) continue;
      const [, name, seed] = /^PRIVATE\+KEY\+([^+]+)\+\w+\+(.+)$/.exec(signerKey);
      expect(signNote(text, { name, key: privateKeyFromSeed(Buffer.from(seed, "base64").subarray(1)) })).toBe(note);
    }
  });
});

describe.skipIf(!jcsFolder)("RFC 8785 vectors", () => {
  test("documents", () => {
    for (const name of readdirSync(join(jcsFolder, "input"))) {
      expect(canonicalJson(JSON.parse(read(jcsFolder, "input", name)))).toBe(read(jcsFolder, "output", name));
    }
  });

  test("numbers", () => {
    for (const { ieee754, expected } of JSON.parse(read(jcsFolder, "numbers.json"))) {
      expect(canonicalJson(Buffer.from(ieee754.padStart(16, "0"), "hex").readDoubleBE())).toBe(expected);
    }
  });
});
