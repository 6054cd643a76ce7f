import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { packageFile } from "../../../platform/package.ts";
import { Turns } from "../../../platform/waiting.ts";
import { AmbitError } from "../../../protocols/problem.ts";

export interface Readable {
  readonly title: string;
  readonly author?: string;
  readonly text: string;
  /** As written, relative to `base` if there is one. */
  readonly links: readonly string[];
  readonly base?: string;
}

const PARSE_MS = 30_000;
const IDLE_MS = 10_000;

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

/** Parses one page at a time, in a worker that ends when it is idle. */
export class PageParser {
  #worker: Worker | undefined;
  readonly #turns = new Turns();
  #idle: NodeJS.Timeout | undefined;

  parse(html: string): Promise<Readable> {
    return this.#turns.take(() => this.#parse(html));
  }

  close(): void {
    clearTimeout(this.#idle);
    void this.#worker?.terminate();
    this.#worker = undefined;
  }

  async #parse(html: string): Promise<Readable> {
    clearTimeout(this.#idle);
    this.#worker ??= new Worker(packageFile("dist/workers/lab-page.js"), {
      resourceLimits: { maxOldGenerationSizeMb: 512 },
    });
    this.#worker.unref();
    this.#worker.postMessage(html);
    try {
      const [readable] = await once(this.#worker, "message", { signal: AbortSignal.timeout(PARSE_MS) });
      this.#idle = setTimeout(() => this.close(), IDLE_MS).unref();
      return readable as Readable;
    } catch (cause) {
      this.close();
      throw new AmbitError("unreadable", "The page could not be parsed.", { cause });
    }
  }
}
