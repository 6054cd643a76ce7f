import type { Kernel } from "../../../kernel/feature.ts";
import { POSTS_TOPIC } from "../journal.ts";

const LIFE_MS = 60_000;
/** What can change a page, or whether the public may have it. */
const TOPICS = [POSTS_TOPIC, "config", "controls", "secret"];

/**
 * The blog is the same for everyone, so each page passes the gate once a minute and its copy serves all visitors.
 * However often one of them asks, it adds nothing to the log and takes nothing from the others.
 */
export class Copies {
  readonly #pages = new Map<string, Promise<string>>();
  readonly #now: () => number;
  #until = 0;

  constructor({ changes, now }: Kernel) {
    this.#now = now;
    for (const topic of TOPICS) changes.on(topic, () => this.#pages.clear());
  }

  /** A failure is not kept, so only addresses that have a page take room. */
  of(address: string, make: () => Promise<string>): Promise<string> {
    if (this.#now() >= this.#until) {
      this.#pages.clear();
      this.#until = this.#now() + LIFE_MS;
    }
    const known = this.#pages.get(address);
    if (known) return known;
    const page = make();
    this.#pages.set(address, page);
    page.catch(() => this.#pages.get(address) === page && this.#pages.delete(address));
    return page;
  }
}
