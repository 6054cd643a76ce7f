import type { Logger } from "../platform/logger.ts";

/** A committed change that caches and waiters must hear of, on every replica. */
export interface Change {
  readonly topic: string;
  /** What changed within the topic. Empty means anything may have. */
  readonly key: string;
}

/** Changes that overtake decisions already made. */
export const AUTHORITY_TOPICS: ReadonlySet<string> = new Set(["credential", "renewal", "labels", "config", "controls"]);

type Listener = (key: string) => void | Promise<void>;

/** Delivers what steps announce with `tx.announce`, after it is committed. */
export class Changes {
  readonly #listeners = new Map<string, Set<Listener>>();
  readonly #observers = new Set<(change: Change) => void>();
  readonly #logger: Logger;

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  /** No commit starts until a listener's promise settles, so a listener may read the store but never await a commit. */
  on(topic: string, listener: Listener): () => void {
    const listeners = this.#listeners.get(topic) ?? new Set();
    this.#listeners.set(topic, listeners.add(listener));
    return () => listeners.delete(listener);
  }

  /** Hears every topic, after its listeners. */
  observe(observer: (change: Change) => void): () => void {
    this.#observers.add(observer);
    return () => this.#observers.delete(observer);
  }

  /** Rejects if an authority cache could not be brought up to date. Other listeners' failures are only reported. */
  async deliver(changes: readonly Change[]): Promise<void> {
    for (const change of changes) {
      for (const listener of [...(this.#listeners.get(change.topic) ?? [])]) {
        try {
          await listener(change.key);
        } catch (error) {
          if (AUTHORITY_TOPICS.has(change.topic)) throw error;
          this.#logger.error({ err: error, topic: change.topic }, "A change listener failed");
        }
      }
      for (const observer of this.#observers) observer(change);
    }
  }

  /** For a node that has missed changes. */
  deliverEverything(): Promise<void> {
    return this.deliver([...this.#listeners.keys()].map((topic) => ({ topic, key: "" })));
  }
}
