export interface Readable {
  readonly title: string;
  readonly author?: string;
  readonly text: string;
  /** As written, relative to `base` if there is one. */
  readonly links: readonly string[];
  readonly base?: string;
}

/** By its byte order mark, its header, its own declaration or, failing those, its bytes. */
export function decode(bytes: Buffer, contentType = ""): string {
  const marked = { fffe: "utf-16le", feff: "utf-16be", efbb: "utf-8" }[bytes.toString("hex", 0, 2)];
  const declared = /charset\s*=\s*["']?([\w-]+)/i.exec(`${contentType} ${bytes.toString("latin1", 0, 2048)}`)?.[1];
  for (const label of [marked, declared, "utf-8", "windows-1252"]) {
    try {
      // Streaming avoids a fast path of Node's, which reads windows-1252 as Latin-1.
      if (label)
        return new TextDecoder(label, { fatal: !marked && label !== declared }).decode(bytes, { stream: true });
    } catch {}
  }
  return "";
}
