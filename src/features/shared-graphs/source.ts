import type { Call } from "../../kernel/action.ts";
import { Slices } from "../../platform/slices.ts";
import type { Source, SourceDocument } from "../../services/sources/index.ts";
import type { Graphs } from "./graphs.ts";
import type { Header, Item } from "./model.ts";
import type { View } from "./view.ts";

const titleOf = ({ data, id }: Item): string =>
  [data.label, data.name, data.title].find((value) => typeof value === "string") ?? id;

function documentOf({ id, name, taint }: Header, view: View, node: Item): SourceDocument {
  const fields = Object.entries(node.data).map(
    ([field, value]) => `${field}: ${typeof value === "string" ? value : JSON.stringify(value)}`,
  );
  const links = view.edgesAt(node.id).flatMap(({ sourceId, targetId = "", type }) => {
    const target = sourceId === node.id && view.items.node.get(targetId);
    return target ? `- ${type}: ${titleOf(target)} (${targetId})` : [];
  });
  const lines = [`# ${titleOf(node)}`, "", `${node.type} in ${name}`, "", ...fields, ...links];
  return { path: `${id}/${node.id}`, title: titleOf(node), text: `${lines.join("\n")}\n`, taint };
}

/** One graph's documents. Each is written once, and again only after its node, or a link from it, has changed. */
class Shelf {
  readonly #documents = new Map<string, SourceDocument>();
  /** Nodes whose documents are out of date. */
  readonly #stale: Set<string>;
  /** Nodes that have changed, and with them the text of each link to them. */
  readonly #changed = new Set<string>();
  readonly #view: View;
  readonly #header: Header;

  constructor(view: View, header: Header) {
    [this.#view, this.#header, this.#stale] = [view, header, new Set(view.items.node.keys())];
    view.onDifference = ({ id, sourceId }) => (sourceId ? this.#stale.add(sourceId) : this.#changed.add(id));
  }

  isFor({ taint }: Header): boolean {
    return JSON.stringify(taint) === JSON.stringify(this.#header.taint);
  }

  /** Gives nothing if its slice of time ended first. */
  documents(slices: Slices): SourceDocument[] | undefined {
    for (const id of this.#changed) {
      this.#stale.add(id);
      for (const { sourceId = "" } of this.#view.edgesAt(id)) this.#stale.add(sourceId);
      this.#changed.delete(id);
      if (slices.isOver) return undefined;
    }
    for (const id of this.#stale) {
      const node = this.#view.items.node.get(id);
      if (node) this.#documents.set(id, documentOf(this.#header, this.#view, node));
      else this.#documents.delete(id);
      this.#stale.delete(id);
      if (slices.isOver) return undefined;
    }
    return [...this.#documents.values()];
  }
}

/** Each node of each graph that the caller may read is the document `graphs/GRAPH/NODE`. */
export function graphSource(graphs: Graphs): Source {
  const shelves = new WeakMap<View, Shelf>();
  /** The service labels the run by the documents that it shows, not by all that were searched. */
  const silently = ({ caller }: Call) => ({ caller, holds: () => {} });

  /** In as many steps as it takes, since every writer waits for each. */
  async function documentsOf(call: Call, id: string): Promise<SourceDocument[]> {
    for (;;) {
      const documents = await graphs.read(silently(call), id, ({ header }, { view }) => {
        if (!shelves.get(view)?.isFor(header)) shelves.set(view, new Shelf(view, header));
        return shelves.get(view)?.documents(new Slices());
      });
      if (documents) return documents;
    }
  }

  return {
    name: "graphs",
    kind: "shared-graphs",
    description: "The nodes of shared graphs.",
    adapter: {
      async documents(call) {
        const each = await Promise.all(graphs.readable(call.caller).map(({ id }) => documentsOf(call, id)));
        return ([] as SourceDocument[]).concat(...each);
      },
      read(path, call) {
        const [, id = "", nodeId = ""] = /^([^/]+)\/(.+)$/.exec(path) ?? [];
        if (!graphs.readable(call.caller).some((header) => header.id === id)) return undefined;
        return graphs.read(silently(call), id, ({ header }, { view }) => {
          const node = view.items.node.get(nodeId);
          return node && documentOf(header, view, node);
        });
      },
    },
  };
}
