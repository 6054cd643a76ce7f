import type { Action } from "./action.ts";

/** Every action of the node. Surfaces project it, and hold no rules of their own. */
export class Catalog {
  readonly #byOwner = new Map<string, readonly Action[]>();
  #byName = new Map<string, Action>();
  readonly #listeners = new Set<() => void>();

  get(name: string): Action | undefined {
    return this.#byName.get(name);
  }

  all(): Action[] {
    return [...this.#byName.values()];
  }

  /** Replaces all that `owner` provides. Pass the same object for an action that has not changed. */
  provide(owner: string, actions: readonly Action[]): void {
    const byName = new Map<string, Action>();
    for (const action of [...new Map(this.#byOwner).set(owner, actions).values()].flat()) {
      if (byName.has(action.name)) throw new Error(`Two actions are named ${action.name}.`);
      byName.set(action.name, action);
    }
    this.#byOwner.set(owner, actions);
    this.#byName = byName;
    this.changed();
  }

  /** Tells surfaces that what some caller is offered may have changed. */
  changed(): void {
    for (const listener of this.#listeners) listener();
  }

  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}
