import type { Source, SourceDocument } from "../../services/sources/index.ts";
import type { Graphs } from "./graphs.ts";
import type { Header, Item } from "./model.ts";

const titleOf = ({ data, id }: Item): string =>
  [data.label, data.name, data.title].find((value) => typeof value === "string") ?? id;

function documentsOf({ id, name, taint }: Header, nodes: Map<string, Item>, edges: Iterable<Item>): SourceDocument[] {
  const links = new Map([...nodes.keys()].map((node) => [node, [] as string[]]));
  for (const { sourceId = "", targetId = "", type } of edges) {
    const target = nodes.get(targetId);
    if (target) links.get(sourceId)?.push(`- ${type}: ${titleOf(target)} (${targetId})`);
  }
  return [...nodes.values()].map((node) => {
    const fields = Object.entries(node.data).map(
      ([field, value]) => `${field}: ${typeof value === "string" ? value : JSON.stringify(value)}`,
    );
    const lines = [`# ${titleOf(node)}`, "", `${node.type} in ${name}`, "", ...fields, ...(links.get(node.id) ?? [])];
    return { path: `${id}/${node.id}`, title: titleOf(node), text: `${lines.join("\n")}\n`, taint };
  });
}

/** Each node of each graph that the caller may read is the document `graphs/GRAPH/NODE`. */
export function graphSource(graphs: Graphs): Source {
  return {
    name: "graphs",
    kind: "shared-graphs",
    description: "The nodes of shared graphs.",
    adapter: {
      async documents({ caller }) {
        // The service labels the run by the documents that it shows, not by all that were searched.
        const silent = { caller, holds: () => {} };
        const each = graphs
          .readable(caller)
          .map(({ id }) =>
            graphs.read(silent, id, ({ header }, { view }) =>
              documentsOf(header, view.items.node, view.items.edge.values()),
            ),
          );
        return (await Promise.all(each)).flat();
      },
    },
  };
}
