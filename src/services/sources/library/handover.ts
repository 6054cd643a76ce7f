import type { SourceDocument } from "../adapter.ts";
import type { Collection } from "./types.ts";

/** Which documents the library's thread has been handed, so that a request carries only those that have changed. */
export class Handover {
  readonly #held = new Map<string, Map<string, SourceDocument>>();

  /** The thread must get each result, in order. */
  changesIn(collection: Collection): Collection {
    if (typeof collection === "string") return collection;
    const { name, documents } = collection;
    const [held, now] = [this.#held.get(name), new Map(documents.map((document) => [document.path, document]))];
    this.#held.set(name, now);
    if (!held) return collection;
    const changed = [...now.values()].filter(({ path, text, title }) => {
      const old = held.get(path);
      return old?.text !== text || old.title !== title;
    });
    return { name, documents: changed, gone: [...held.keys()].filter((path) => !now.has(path)) };
  }

  /** For when the thread may hold anything else. */
  forget(): void {
    this.#held.clear();
  }
}
