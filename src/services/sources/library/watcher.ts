import { type FSWatcher, watch } from "node:fs";

const SETTLE_MS = 20;
const POLL_MS = 1000;

/**
 * Reports changed names in some folders, a batch at a time. One watch a folder, not one a file: a large source would
 * otherwise pass the system's limit. Where a folder cannot be watched, it reports `undefined` every second.
 */
export class Watcher {
  readonly #watches = new Map<string, FSWatcher>();
  readonly #report: (files: ReadonlySet<string> | undefined) => void;
  #changed: Set<string> | undefined;
  #poll: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(report: (files: ReadonlySet<string> | undefined) => void) {
    this.#report = report;
  }

  add(folder: string): void {
    if (this.#closed) return;
    // A folder that was replaced under the same name needs a new watch.
    const old = this.#watches.get(folder);
    try {
      const watcher = watch(folder, (_, name) => (name === null ? this.#lookAgain() : this.#note(`${folder}/${name}`)));
      this.#watches.set(
        folder,
        watcher.on("error", () => this.#lookAgain()),
      );
    } catch {
      this.#lookAgain();
    }
    old?.close();
  }

  has(folder: string): boolean {
    return this.#watches.has(folder);
  }

  /** Stops watching a folder and those under it. */
  drop(folder: string): void {
    for (const [each, watcher] of this.#watches) {
      if (!`${each}/`.startsWith(`${folder}/`)) continue;
      watcher.close();
      this.#watches.delete(each);
    }
  }

  close(): void {
    this.#closed = true;
    clearTimeout(this.#poll);
    for (const watcher of this.#watches.values()) watcher.close();
  }

  #note(file: string): void {
    if (!this.#changed) {
      this.#changed = new Set();
      setTimeout(() => {
        const files = this.#changed;
        this.#changed = undefined;
        if (!this.#closed) this.#report(files);
      }, SETTLE_MS);
    }
    this.#changed.add(file);
  }

  #lookAgain(): void {
    this.#poll ??= setTimeout(() => {
      this.#poll = undefined;
      this.#report(undefined);
    }, POLL_MS);
  }
}
