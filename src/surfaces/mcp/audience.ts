import { hash } from "node:crypto";
import type { Caller } from "../../kernel/identity/caller.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { Dispatch } from "./dispatch.ts";

const LISTS = ["tools", "prompts", "resources"] as const;
export type ListName = (typeof LISTS)[number];

/** A client with a stream open for notices. */
export interface Listener {
  readonly run: string;
  readonly subscriptions: ReadonlySet<string>;
  listChanged(list: ListName): unknown;
  resourceUpdated(uri: string): unknown;
  close(): unknown;
}

/** Tells each client of the changes to its own lists and resources, and of no others. */
export class Audience {
  readonly #dispatch: Dispatch;
  /** What each has last been in a position to see, as digests. */
  readonly #seen = new Map<Listener, string[]>();
  #review: NodeJS.Timeout | undefined;

  constructor(dispatch: Dispatch) {
    this.#dispatch = dispatch;
    const { catalog, changes, parts } = dispatch.kernel;
    catalog.onChange(() => this.#reviewSoon());
    changes.on("credential", () => this.#reviewSoon());
    for (const part of parts) {
      part.resources?.watch?.((uri, mayHear) => {
        const subscribers = [...this.#seen.keys()].filter(({ subscriptions }) => subscriptions.has(uri));
        for (const listener of subscribers)
          void this.#tell(listener, (caller) => mayHear(caller) && listener.resourceUpdated(uri));
      });
    }
  }

  /** Gives the function that removes it. */
  async add(listener: Listener, caller: Caller): Promise<() => void> {
    this.#seen.set(listener, await this.#digests(caller));
    return () => this.#seen.delete(listener);
  }

  async #digests(caller: Caller): Promise<string[]> {
    const dispatch = this.#dispatch;
    const resources = [await dispatch.list("resources", caller), await dispatch.list("resourceTemplates", caller)];
    return [dispatch.tools.list(caller), await dispatch.list("prompts", caller), resources].map((list) =>
      hash("sha256", JSON.stringify(list)),
    );
  }

  #reviewSoon(): void {
    if (this.#seen.size === 0) return;
    this.#review ??= setTimeout(async () => {
      this.#review = undefined;
      for (const [listener, seen] of this.#seen) {
        await this.#tell(listener, async (caller) => {
          const now = await this.#digests(caller);
          const changed = LISTS.filter((_, at) => now[at] !== seen[at]);
          seen.splice(0, now.length, ...now);
          for (const list of changed) await listener.listChanged(list);
        });
      }
    }, 20).unref();
  }

  /** A listener whose credential no longer stands is closed. */
  async #tell(listener: Listener, tell: (caller: Caller) => unknown): Promise<void> {
    const { identity, logger } = this.#dispatch.kernel;
    try {
      await tell(await identity.authenticate({ credential: listener.run }));
    } catch (err) {
      if (err instanceof AmbitError && err.status === 401) listener.close();
      else logger.debug({ err }, "A notice did not reach an MCP client");
    }
  }
}
