import { type ReactNode, useState } from "react";
import type { Item, Target } from "../../../src/features/shared-graphs/model.ts";
import { ActionButton, ActionForm, Card, Facts, Field, Table, Time } from "../../kit/index.ts";
import { type LiveGraph, labelOf } from "./live.ts";

const asText = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));

/** Every value that waits for a choice. */
export function Conflicts({ id, graph }: { id: string; graph: LiveGraph }): ReactNode {
  const rows = (["node", "edge"] as Target[]).flatMap((targetType) =>
    [...graph[targetType].values()].flatMap((item) =>
      Object.entries(item.conflicts ?? {}).flatMap(([field, values]) =>
        values.map((each) => ({ ...each, targetType, item, field })),
      ),
    ),
  );
  if (rows.length === 0) return null;
  return (
    <Card title="Concurrent values" hint="These were written without seeing each other. Choose one for each field.">
      <Table
        rows={rows}
        rowKey={(_, index) => index}
        columns={{
          Field: ({ item, field }) => `${field} of ${labelOf(item)}`,
          Value: ({ value }) => asText(value),
          By: ({ author, replicaId }) => `${author} at ${replicaId}`,
          When: ({ timestamp }) => <Time at={timestamp} />,
          _Keep: ({ targetType, item, field, value }) => (
            <ActionButton
              action="resolve_graph_conflict"
              input={{ id, targetType, targetId: item.id, field, value: value as string }}
            >
              Keep
            </ActionButton>
          ),
        }}
      />
    </Card>
  );
}

export function Inspector({
  id,
  graph,
  node,
  writable,
}: {
  id: string;
  graph: LiveGraph;
  node: Item;
  writable: boolean;
}): ReactNode {
  // What had been seen when typing began, so that a value which arrives meanwhile counts as concurrent.
  const [seen, setSeen] = useState<LiveGraph["vectorClock"]>();
  const edges = [...graph.edge.values()].filter(({ sourceId }) => sourceId === node.id);
  const others = [...graph.node.values()].filter((each) => each !== node);
  return (
    <Card
      title={labelOf(node)}
      actions={
        writable && (
          <ActionButton
            action="edit_graph"
            input={{ id, edits: [{ op: "delete_node", id: node.id }] }}
            tone="danger"
            confirm="Delete this node and its edges?"
          >
            Delete node
          </ActionButton>
        )
      }
    >
      <Facts of={Object.fromEntries(Object.entries(node.data).map(([field, value]) => [field, asText(value)]))} />
      {edges.length > 0 && (
        <Table
          rows={edges}
          rowKey={(edge) => edge.id}
          columns={{
            Edge: ({ type }) => type,
            To: ({ targetId = "" }) => labelOf(graph.node.get(targetId) ?? node),
            _Delete: (edge) =>
              writable && (
                <ActionButton action="edit_graph" input={{ id, edits: [{ op: "delete_edge", id: edge.id }] }}>
                  Delete edge
                </ActionButton>
              ),
          }}
        />
      )}
      {writable && (
        <ActionForm
          action="edit_graph"
          submit="Set field"
          onDone={() => setSeen(undefined)}
          input={(field) => ({
            id,
            vectorClock: seen,
            edits: [{ op: "update_node", id: node.id, data: { [field("field")]: field("value") || null } }],
          })}
        >
          <Field label="Field" name="field" defaultValue="label" suggestions={Object.keys(node.data)} required />
          <Field
            label="Value"
            name="value"
            placeholder="Empty removes the field"
            onChange={() => setSeen(seen ?? graph.vectorClock)}
          />
        </ActionForm>
      )}
      {writable && others.length > 0 && (
        <ActionForm
          action="edit_graph"
          submit="Add edge"
          input={(field) => ({
            id,
            edits: [{ op: "add_edge", type: field("type"), sourceId: node.id, targetId: field("to") }],
          })}
        >
          <Field label="Relation" name="type" defaultValue="relates to" required />
          <Field label="To node" name="to" options={others.map((each) => [each.id, labelOf(each)] as const)} />
        </ActionForm>
      )}
    </Card>
  );
}
