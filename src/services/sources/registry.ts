import type { Call } from "../../kernel/action.ts";
import type { Config } from "../../kernel/config/load.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { Taint } from "../../kernel/labels.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { Source, SourceAdapter } from "./adapter.ts";
import { type SourceEntry, sourceSettings } from "./settings.ts";

type Opener = (entry: SourceEntry, name: string) => SourceAdapter;
export type Provider = (caller: Caller) => readonly Source[];

export function taintOf({ labels = [], readers }: Source): Taint {
  return { labels, readers: readers ? [readers] : [] };
}

/** Says that the call's result holds content of this source. */
export function release(call: Pick<Call, "holds">, source: Source, own?: Taint): void {
  call.holds(taintOf(source));
  if (own) call.holds(own);
}

/** Which sources exist, and which of them a caller may read. */
export class Registry {
  readonly #kinds = new Map<string, Opener>();
  readonly #providers: Provider[] = [];
  readonly #opened = new Map<Config, readonly Source[]>();

  addKind(kind: string, open: Opener): void {
    this.#kinds.set(kind, open);
  }

  addProvider(provider: Provider): void {
    this.#providers.push(provider);
  }

  /** The sources of `sources:` that the caller may read. */
  configured(caller: Caller): Source[] {
    return this.#all(caller.config).filter(({ name, readers = [] }) => caller.mayRead(readers, name));
  }

  /** Those, and the provided ones. A configured name wins. */
  readable(caller: Caller): Source[] {
    const configured = this.configured(caller);
    const provided = this.#providers
      .flatMap((provider) => provider(caller))
      .filter(({ name }) => caller.chain.every(({ sources }) => !sources || sources.includes(name)))
      .filter(
        ({ name, readers }) => (!readers || caller.mayRead(readers)) && !configured.some((each) => each.name === name),
      );
    return [...configured, ...provided];
  }

  find(caller: Caller, name: string): Source | undefined {
    return this.readable(caller).find((source) => source.name === name);
  }

  /** A source that the caller may not read is refused exactly as one that does not exist. */
  require(caller: Caller, name: string): Source {
    const source = this.find(caller, name);
    if (source) return source;
    const valid = this.configured(caller).map((each) => each.name);
    throw new AmbitError("not_found", `There is no such source. You can read: ${valid.join(", ") || "none"}.`);
  }

  /** Closes the adapters of every configuration but `keep`. */
  async close(keep?: Config): Promise<void> {
    for (const [config, sources] of this.#opened) {
      if (config === keep) continue;
      this.#opened.delete(config);
      await Promise.all(sources.map(({ adapter }) => adapter?.close?.()));
    }
  }

  #all(config: Config): readonly Source[] {
    let sources = this.#opened.get(config);
    if (!sources) {
      sources = Object.entries(config.read(sourceSettings).sources).map(([name, entry]) => {
        const { kind, description, readers, labels } = entry;
        return { name, kind, description, readers, labels, adapter: this.#kinds.get(kind)?.(entry, name) };
      });
      this.#opened.set(config, sources);
    }
    return sources;
  }
}
