/** What the console's two canvases share. It loads the drawing library, so `index.ts` leaves it out. */
import "@xyflow/react/dist/base.css";
import { type Edge, type Node, Position, type XYPosition } from "@xyflow/react";
import { visibleLine } from "../../src/protocols/text.ts";
import type { GraphNode, GraphProps } from "./graph.tsx";

const SIZE = { width: 190, height: 44 };

/** The page keeps the wheel, and the keyboard goes to the button inside each box. */
export const FLOW_OPTIONS = {
  nodesConnectable: false,
  nodesFocusable: false,
  edgesFocusable: false,
  zoomOnScroll: false,
  preventScrolling: false,
  proOptions: { hideAttribution: true },
} as const;

export function boxOf(
  { id, label, detail, tone = "plain" }: GraphNode,
  position: XYPosition,
  { selected, onSelect }: Pick<GraphProps, "selected" | "onSelect">,
): Node {
  return {
    id,
    position,
    ...SIZE,
    measured: SIZE,
    sourcePosition: Position.Right,
    targetPosition: Position.Left,
    className: `graph-node ${tone} ${id === selected ? "chosen" : ""}`,
    data: {
      label: (
        <button type="button" title={visibleLine(label)} onClick={() => onSelect?.(id)}>
          <strong>{visibleLine(label)}</strong>
          {detail && <small>{visibleLine(detail)}</small>}
        </button>
      ),
    },
  };
}

export function lineOf(id: string, { from, to, label }: GraphProps["edges"][number], selected?: string): Edge {
  return {
    id,
    source: from,
    target: to,
    label: label && visibleLine(label),
    className: from === selected || to === selected ? "chosen" : "",
  };
}
