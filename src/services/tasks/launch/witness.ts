/** A script's exit and its answer are noted on disk by a shell around it, so that a crash of the node loses neither. */
import { closeSync, existsSync, fstatSync, openSync, readSync } from "node:fs";
import { open } from "node:fs/promises";
import { StringDecoder } from "node:string_decoder";
import { setImmediate as nextTurn } from "node:timers/promises";

/** An answer is the end of standard output, at most this long. */
export const STDOUT_CHARACTERS = 1024 * 1024;

const FOLLOW_MS = 50;
const READ_BYTES = 64 * 1024;

/** It outwaits a signal, so that the program has its time to end. */
const WITNESS = `case $1 in */*) [ -x "$1" ] ;; *) command -v "$1" >/dev/null ;; esac || { : >"$0.missing"; exit 127; }
trap stopped=yes TERM INT HUP QUIT; stopped=
(exec "$@" >>"$0.out") || exit
[ "$stopped" ] || : >"$0"`;

/** The arguments for `sh`. */
export const witnessed = (receipt: string, command: string, args: readonly string[]): string[] => [
  "-c",
  WITNESS,
  receipt,
  command,
  ...args,
];

export const wasMissing = (receipt: string): boolean => existsSync(`${receipt}.missing`);

/** What the program printed, if it has exited with 0. */
export async function witnessedAnswer(receipt: string): Promise<string | undefined> {
  if (!existsSync(receipt)) return undefined;
  const file = await open(`${receipt}.out`);
  const start = Math.max((await file.stat()).size - STDOUT_CHARACTERS, 0);
  return (await file.createReadStream({ start, encoding: "utf8" }).toArray()).join("");
}

/** Passes on what the program prints, as it comes. Call `finish` once it has exited. */
export function followAnswer(receipt: string, take: (text: string) => void) {
  const [file, decoder, buffer] = [openSync(`${receipt}.out`, "w+"), new StringDecoder(), Buffer.alloc(READ_BYTES)];
  let position: number | undefined = 0;
  const catchUp = (): boolean => {
    if (position === undefined) return false;
    // A program that opens /dev/stdout with `>` empties the file.
    if (fstatSync(file).size < position) position = 0;
    const length = readSync(file, buffer, 0, READ_BYTES, position);
    position += length;
    if (length > 0) take(decoder.write(buffer.subarray(0, length)));
    return length === READ_BYTES;
  };
  const drain = async (): Promise<void> => {
    while (catchUp()) await nextTurn();
  };
  const timer = setInterval(drain, FOLLOW_MS);
  return {
    catchUp,
    async finish(): Promise<void> {
      clearInterval(timer);
      await drain();
      position = undefined;
      closeSync(file);
    },
  };
}
