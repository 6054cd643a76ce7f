/** C2SP signed notes with Ed25519: https://c2sp.org/signed-note */
import { hash, type KeyObject, sign, verify } from "node:crypto";
import { publicKeyBytes, publicKeyFromBytes } from "./ed25519.ts";
import { AmbitError } from "./problem.ts";

const ED25519 = 0x01;

export interface NoteSigner {
  /** No spaces and no plus sign. */
  readonly name: string;
  readonly key: KeyObject;
}

const typedKey = (key: KeyObject): Buffer => Buffer.concat([Buffer.of(ED25519), publicKeyBytes(key)]);

export function keyId(name: string, typed: Buffer): Buffer {
  return hash("sha256", Buffer.concat([Buffer.from(`${name}\n`), typed]), "buffer").subarray(0, 4);
}

export function verifierKeyOf({ name, key }: NoteSigner): string {
  const typed = typedKey(key);
  return `${name}+${keyId(name, typed).toString("hex")}+${typed.toString("base64")}`;
}

/** `text` ends with a newline. */
export function signNote(text: string, { name, key }: NoteSigner): string {
  const signature = Buffer.concat([keyId(name, typedKey(key)), sign(null, Buffer.from(text), key)]);
  return `${text}\n— ${name} ${signature.toString("base64")}\n`;
}

/** The note's text, and the signatures on it that name this key. They are still unchecked. */
export function signaturesBy(
  note: string,
  verifierKey: string,
  type: number,
): { name: string; key: KeyObject; text: string; signatures: Buffer[] } {
  const [, name = "", id, encoded = ""] = /^([^+\s]+)\+([0-9a-f]{8})\+(\S+)$/.exec(verifierKey) ?? [];
  const typed = Buffer.from(encoded, "base64");
  if (typed.length !== 33 || typed[0] !== type || keyId(name, typed).toString("hex") !== id) {
    throw new AmbitError("malformed_key", "The verifier key is not an Ed25519 key of the form NAME+ID+KEY.");
  }
  const split = note.lastIndexOf("\n\n");
  if (split === -1) throw new AmbitError("malformed_note", "The note has no signature lines.");
  const lines = note.slice(split + 2).split("\n");
  const signatures = lines.flatMap((line) => {
    const [dash, signer, base64 = ""] = line.split(" ");
    const bytes = Buffer.from(base64, "base64");
    const isOurs = dash === "—" && signer === name && bytes.toString("hex", 0, 4) === id;
    return isOurs && bytes.toString("base64") === base64 ? [bytes.subarray(4)] : [];
  });
  return { name, key: publicKeyFromBytes(typed.subarray(1)), text: note.slice(0, split + 1), signatures };
}

/** Gives the note's text if it carries a good signature by that key. Other signatures are ignored. */
export function openNote(note: string, verifierKey: string): string {
  const { name, key, text, signatures } = signaturesBy(note, verifierKey, ED25519);
  if (signatures.some((signature) => verify(null, Buffer.from(text), key, signature))) return text;
  throw new AmbitError("bad_signature", `The note has no valid signature by ${name}.`);
}
