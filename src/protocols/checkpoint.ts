/** Transparency log checkpoints: https://c2sp.org/tlog-checkpoint */
import type { TreeHead } from "./merkle.ts";
import { AmbitError } from "./problem.ts";
import { type NoteSigner, openNote, signNote } from "./signed-note.ts";

export interface Checkpoint extends TreeHead {
  readonly origin: string;
}

export function signCheckpoint({ size, root }: TreeHead, signer: NoteSigner): string {
  return signNote(`${signer.name}\n${size}\n${Buffer.from(root, "hex").toString("base64")}\n`, signer);
}

/** Checks the signature, then parses. */
export function openCheckpoint(note: string, verifierKey: string): Checkpoint {
  const [, origin, size, root] = /^(.+)\n(0|[1-9]\d{0,14})\n([\w+/]{43}=)\n/.exec(openNote(note, verifierKey)) ?? [];
  if (!origin || !root) throw new AmbitError("malformed_note", "The note is not a checkpoint: origin, size, root.");
  return { origin, size: Number(size), root: Buffer.from(root, "base64").toString("hex") };
}
