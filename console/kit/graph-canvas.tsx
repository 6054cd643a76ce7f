import { Controls, ReactFlow, useReactFlow, useViewportStore } from "@xyflow/react";
import { type ReactNode, useEffect } from "react";
import { boxOf, FLOW_OPTIONS, lineOf } from "./flow.tsx";
import type { GraphProps } from "./graph.tsx";

const [COLUMN, ROW] = [260, 54];

/** Each node goes one column past its furthest parent. An edge that closes a cycle is ignored. */
function columnsOf({ nodes, edges }: GraphProps): string[][] {
  const parents = new Map(nodes.map(({ id }) => [id, [] as string[]]));
  for (const { from, to } of edges) if (parents.has(from)) parents.get(to)?.push(from);
  const depths = new Map<string, number>();
  const depthOf = (id: string): number => {
    if (!depths.has(id)) {
      depths.set(id, -1);
      depths.set(id, Math.max(-1, ...(parents.get(id) ?? []).map(depthOf)) + 1);
    }
    return depths.get(id) ?? 0;
  };
  const columns: string[][] = [];
  for (const { id } of nodes) {
    const depth = depthOf(id);
    columns[depth] ??= [];
    columns[depth].push(id);
  }
  // Following the order of their parents keeps edges from crossing.
  const rows = new Map<string, number>();
  const parentRow = (id: string): number => rows.get(parents.get(id)?.[0] ?? "") ?? 0;
  for (const column of columns)
    for (const [row, id] of column.sort((a, b) => parentRow(a) - parentRow(b)).entries()) rows.set(id, row);
  return columns;
}

/** Below this zoom the labels cannot be read, and panning serves better. */
const FIT = { minZoom: 0.6, maxZoom: 1, padding: 0.06 };

/** Fits the graph again when its box changes size. */
function Refit(): ReactNode {
  const { fitView } = useReactFlow();
  const width = useViewportStore((state) => state.width);
  useEffect(() => void (width > 0 && fitView(FIT)), [width, fitView]);
  return null;
}

export default function Canvas(props: GraphProps): ReactNode {
  const columns = columnsOf(props);
  const positions = new Map(
    columns.flatMap((ids, column) =>
      ids.map((id, row) => [id, { x: column * COLUMN, y: (row - ids.length / 2) * ROW }] as const),
    ),
  );
  const nodes = props.nodes.map((node) => boxOf(node, positions.get(node.id) ?? { x: 0, y: 0 }, props));
  const edges = props.edges.map((edge, index) => lineOf(String(index), edge, props.selected));
  const tallest = Math.max(0, ...columns.map((ids) => ids.length));
  return (
    <figure
      className="graph"
      aria-label={props.label}
      style={{ height: Math.min(560, Math.max(220, tallest * ROW + 50)) }}
    >
      <ReactFlow
        {...FLOW_OPTIONS}
        key={columns.map((ids) => ids.length).join()}
        nodes={nodes}
        edges={edges}
        fitView
        fitViewOptions={FIT}
        minZoom={0.15}
        nodesDraggable={false}
      >
        <Refit />
        <Controls orientation="horizontal" position="bottom-right" showInteractive={false} />
      </ReactFlow>
    </figure>
  );
}
