/** A witness's timestamped signature on a checkpoint: https://c2sp.org/tlog-cosignature */
import { sign, verify } from "node:crypto";
import { publicKeyBytes } from "./ed25519.ts";
import { AmbitError } from "./problem.ts";
import { keyId, type NoteSigner, signaturesBy } from "./signed-note.ts";

const COSIGNATURE_V1 = 0x04;

const typedKey = ({ key }: NoteSigner): Buffer => Buffer.concat([Buffer.of(COSIGNATURE_V1), publicKeyBytes(key)]);
const textOf = (note: string): string => note.slice(0, note.lastIndexOf("\n\n") + 1);
const message = (note: string, seconds: bigint): Buffer =>
  Buffer.from(`cosignature/v1\ntime ${seconds}\n${textOf(note)}`);

export function cosignerKeyOf(witness: NoteSigner): string {
  const typed = typedKey(witness);
  return `${witness.name}+${keyId(witness.name, typed).toString("hex")}+${typed.toString("base64")}`;
}

/** Gives the note with one more signature line. */
export function cosign(note: string, witness: NoteSigner, epochMs: number): string {
  const time = Buffer.alloc(8);
  time.writeBigUInt64BE(BigInt(Math.floor(epochMs / 1000)));
  const signature = sign(null, message(note, time.readBigUInt64BE()), witness.key);
  return `${note}— ${witness.name} ${Buffer.concat([keyId(witness.name, typedKey(witness)), time, signature]).toString("base64")}\n`;
}

/** Gives the time, in epoch milliseconds, at which the holder of `cosignerKey` signed the note. */
export function verifyCosignature(note: string, cosignerKey: string): number {
  const { name, key, signatures } = signaturesBy(note, cosignerKey, COSIGNATURE_V1);
  const genuine = signatures.find(
    (bytes) => bytes.length === 72 && verify(null, message(note, bytes.readBigUInt64BE()), key, bytes.subarray(8)),
  );
  if (!genuine) throw new AmbitError("bad_signature", `The checkpoint has no valid cosignature by ${name}.`);
  return Number(genuine.readBigUInt64BE()) * 1000;
}
