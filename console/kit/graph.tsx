import { lazy, type ReactNode, Suspense } from "react";
import { Loading, type Tone } from "./layout.tsx";

export interface GraphNode {
  readonly id: string;
  readonly label: string;
  /** A second, smaller line. */
  readonly detail?: string;
  readonly tone?: Tone;
}

export interface GraphProps {
  /** What it shows, for screen readers. */
  label: string;
  nodes: readonly GraphNode[];
  edges: readonly { readonly from: string; readonly to: string; readonly label?: string }[];
  selected?: string;
  onSelect?(id: string): void;
}

const Canvas = lazy(() => import("./graph-canvas.tsx"));

/** A directed graph, laid out from left to right, that can be panned, zoomed and clicked. */
export function Graph(props: GraphProps): ReactNode {
  return (
    <Suspense fallback={<Loading />}>
      <Canvas {...props} />
    </Suspense>
  );
}
