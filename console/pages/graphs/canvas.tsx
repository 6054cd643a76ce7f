import "./canvas.css";
import { Controls, MarkerType, type Node, ReactFlow, type XYPosition } from "@xyflow/react";
import { type ReactNode, useState } from "react";
import type { Item } from "../../../src/features/shared-graphs/model.ts";
import { isObject } from "../../../src/protocols/json.ts";
import { boxOf, FLOW_OPTIONS, lineOf } from "../../kit/flow.tsx";
import type { InputOf } from "../../kit/index.ts";
import { type LiveGraph, labelOf } from "./live.ts";

interface Props {
  graph: LiveGraph;
  selected: string;
  onSelect(id: string): void;
  /** Absent for a reader. */
  edit?(edit: InputOf<"edit_graph">["edits"][number]): Promise<unknown>;
}

/** Where the node was dragged to, or else its place on a grid. */
function placeOf({ data: { position } }: Item, index: number, count: number): XYPosition {
  if (isObject(position) && typeof position.x === "number" && typeof position.y === "number")
    return { x: position.x, y: position.y };
  const columns = count <= 18 ? 3 : 10;
  return { x: 30 + (index % columns) * 290, y: 30 + Math.floor(index / columns) * 90 };
}

export function Canvas({ graph, selected, onSelect, edit }: Props): ReactNode {
  const [held, setHeld] = useState<{ id: string; position: XYPosition; version?: number }>();
  const nodes = [...graph.node.values()].map((item, index): Node => {
    const here = graph.others.filter(({ presence }) => presence.cursor?.nodeId === item.id).map(({ name }) => name);
    const tone = item.conflicts ? "warn" : here.length > 0 ? "info" : "plain";
    const detail = [item.type, item.conflicts && "needs a choice", here.length > 0 && `${here.join(", ")} is here`];
    // A dropped node stays where it is until its new version has come.
    const isHeld = held?.id === item.id && (held.version ?? item.version) === item.version;
    const position = isHeld ? held.position : placeOf(item, index, graph.node.size);
    const box = { id: item.id, label: labelOf(item), detail: detail.filter(Boolean).join(" · "), tone } as const;
    return boxOf(box, position, { selected, onSelect });
  });
  const edges = [...graph.edge.values()].map(({ id, sourceId: from = "", targetId: to = "", type: label }) => ({
    ...lineOf(id, { from, to, label }, selected),
    markerEnd: { type: MarkerType.ArrowClosed },
  }));
  return (
    <figure className="graph shared-graph" aria-label="The graph's nodes and edges">
      <ReactFlow
        {...FLOW_OPTIONS}
        nodes={nodes}
        edges={edges}
        onlyRenderVisibleElements={nodes.length > 200}
        minZoom={0.1}
        nodesDraggable={edit !== undefined}
        deleteKeyCode={null}
        onNodeDrag={(_, { id, position }) => setHeld({ id, position })}
        onNodeDragStop={(_, { id, position }) => {
          setHeld({ id, position, version: graph.node.get(id)?.version });
          const data = { position: { x: Math.round(position.x), y: Math.round(position.y) } };
          edit?.({ op: "update_node", id, data }).catch(() => setHeld(undefined));
        }}
      >
        <Controls showInteractive={false} />
      </ReactFlow>
    </figure>
  );
}
