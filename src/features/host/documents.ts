/** Ties the files that a client's own tools touch to the sources that they belong to. */
import { readFile, stat } from "node:fs/promises";
import { join, relative } from "node:path";
import type { Call } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Verdict } from "../../kernel/gate/checks.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { labelRun } from "../../kernel/identity/credentials.ts";
import { CLEAN, mergeTaint } from "../../kernel/labels.ts";
import type { Step } from "../../kernel/log/committer.ts";
import { contains, realPath } from "../../platform/paths.ts";
import { type Recording, type Sources, sources, taintOf } from "../../services/sources/index.ts";
import { folderPlans } from "../../services/sources/settings.ts";
import type { Reach } from "./guard.ts";

export interface Touched {
  readonly file: string;
  readonly source: string;
  readonly path: string;
  readonly readable: boolean;
}

/** Clients cut longer output before the model sees it. */
const MAX_SHOWN_BYTES = 30_000;

export class Documents {
  readonly #kernel: Kernel;
  readonly #sources: Sources;

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
    this.#sources = kernel.use(sources);
  }

  /** The documents that a call names, and the roots of the sources inside the folders that it searches. */
  async touched(caller: Caller, { paths, searched = [] }: Reach): Promise<Touched[]> {
    const { config, folder = config.folder } = caller;
    const roots = folderPlans(config)
      .flatMap(({ root }) => [...new Set([root, join(folder, relative(config.folder, root))])])
      .map((root) => realPath(root));
    const files = new Set([
      ...paths.filter((path) => roots.some((root) => contains(root, path))),
      ...roots.filter((root) => searched.some((outer) => contains(outer, root))),
    ]);
    const found = await Promise.all(
      [...files].map(async (file) => ({ file, place: await this.#sources.locate(caller, file) })),
    );
    return found.flatMap(({ file, place }) => (place ? { file, ...place } : []));
  }

  async verdict(caller: Caller, reach: Reach): Promise<Verdict | undefined> {
    const closed = (await this.touched(caller, reach)).find(({ readable }) => !readable);
    if (!closed) return undefined;
    const message = reach.paths.includes(closed.file)
      ? "This reaches documents that this agent may not read. search_sources covers those that it may."
      : "This folder holds documents that this agent may not read. Search its other subfolders by name, or use search_sources.";
    return { decision: "deny", rule: "host:readers", code: "not_a_reader", message };
  }

  /** Labels the run now, because the client gets the content before the call's outcome is logged. */
  async release(call: Call, touched: readonly Touched[]): Promise<void> {
    const names = new Set(touched.map(({ source }) => source));
    const held = this.#sources.registry.configured(call.caller).filter(({ name }) => names.has(name));
    const taint = held.map(taintOf).reduce(mergeTaint, CLEAN);
    call.holds(taint);
    if (taint.labels.length > 0 && call.caller.kind !== "person")
      await call.commit((tx) => labelRun(tx, call.caller.run, taint));
  }

  /** Counts as read each document whose whole text a command has printed. */
  async printed(call: Call, touched: readonly Touched[], output: string): Promise<void> {
    const plain = (text: string): string => text.replace(/^\uFEFF|\r/g, "").trim();
    if (touched.length === 0 || Buffer.byteLength(output) > MAX_SHOWN_BYTES) return;
    for (const { file, path } of touched) {
      const stats = await stat(file).catch(() => undefined);
      if (
        stats?.isFile() &&
        stats.size <= MAX_SHOWN_BYTES &&
        plain(output).includes(plain(await readFile(file, "utf8")))
      )
        await this.#sources.recordServed(call, path);
    }
  }

  /** Counts lines as read once the client says that it has shown them. The call itself is in the log by then. */
  async shown(call: Call, path: string, lines: readonly [number, number] | undefined): Promise<void> {
    const steps: Step<unknown>[] = [];
    const { id, caller } = call;
    const ended: Recording = { id, caller, holds() {}, onRecord: (step) => void steps.push(step) };
    await this.#sources.recordServed(ended, path, lines);
    await this.#kernel.commit(async (tx) => {
      for (const step of steps) await step(tx);
    });
  }

  forget(run: string): Promise<void> {
    return this.#kernel.commit((tx) => this.#sources.dropReceipts(tx, run));
  }
}
