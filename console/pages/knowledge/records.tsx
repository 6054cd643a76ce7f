import type { ReactNode } from "react";
import type { MapNode } from "../../../src/features/knowledge/records/mindmap.ts";
import {
  Badge,
  Empty,
  Field,
  Graph,
  type GraphNode,
  Loaded,
  Stack,
  Table,
  Time,
  useAction,
  useParam,
} from "../../kit/index.ts";
import { Paths, POLLED } from "./document.tsx";

export function Issues(): ReactNode {
  return (
    <Loaded query={useAction("list_issues", {}, POLLED)}>
      {({ issues }) => (
        <Table
          rows={issues}
          rowKey={(issue) => issue.id}
          empty={<Empty title="No issues yet">Agents whose role allows @issues can file them.</Empty>}
          columns={{
            Issue: (issue) => issue.title,
            Status: (issue) => <Badge>{issue.status}</Badge>,
            Cites: (issue) => <Paths of={issue.cites} />,
            File: (issue) => <Paths of={[issue.path]} />,
            By: (issue) => issue.updatedBy,
            Updated: (issue) => <Time at={issue.updatedAt} />,
          }}
        />
      )}
    </Loaded>
  );
}

function flatten(
  { label, cites = [], children = [] }: MapNode,
  id: string,
  parent?: string,
): (GraphNode & { parent?: string })[] {
  return [
    { id, label, detail: cites.join(", "), parent },
    ...children.flatMap((child, at) => flatten(child, `${id}.${at}`, id)),
  ];
}

export function MindMaps(): ReactNode {
  const [chosen, choose] = useParam("map");
  return (
    <Loaded query={useAction("list_mindmaps", {}, POLLED)}>
      {({ maps }) => {
        const map = maps.find(({ id }) => id === chosen) ?? maps[0];
        if (!map) return <Empty title="No mind maps yet">Agents whose role allows @issues can draw them.</Empty>;
        const nodes = flatten({ label: map.title, children: map.nodes }, "root");
        const edges = nodes.flatMap(({ id, parent }) => (parent ? { from: parent, to: id } : []));
        return (
          <Stack>
            <Field
              label="Map"
              value={map.id}
              onChange={choose}
              options={maps.map(({ id, title }) => [id, title] as const)}
            />
            <Graph key={map.id} label={map.title} nodes={nodes} edges={edges} />
            <Paths of={[map.path, ...map.cites]} />
          </Stack>
        );
      }}
    </Loaded>
  );
}
