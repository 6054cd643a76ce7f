import { type ReactNode, useState } from "react";
import {
  ActionButton,
  ActionForm,
  Badge,
  Card,
  Columns,
  Empty,
  Field,
  Loaded,
  Notice,
  navigate,
  Page,
  Problem,
  type ResultOf,
  Row,
  Table,
  Time,
  useAction,
  useAgentNames,
  useCommand,
} from "../../kit/index.ts";
import { Canvas } from "./canvas.tsx";
import { Conflicts, Inspector } from "./inspector.tsx";
import { labelOf, useLiveGraph } from "./live.ts";

type Summary = ResultOf<"list_graphs">["contexts"][number];

function Members({ graph: { id, accessList, replica } }: { graph: Summary }): ReactNode {
  const agents = useAgentNames() ?? [];
  const peers = useAction("list_peers", {}, { live: ["peers"] }).data?.peers ?? [];
  return (
    <Card title="Members" hint={replica && "This node's agents. The graph's home decides on other nodes."}>
      <Table
        rows={accessList}
        rowKey={(row) => row.brokerId}
        empty={<Empty title="Only this node's people" />}
        columns={{
          Member: (row) => row.name,
          Right: (row) => row.level,
          _Remove: ({ brokerId }) => (
            <ActionButton action="share_graph" input={{ id, brokerId, level: "none" }}>
              Remove
            </ActionButton>
          ),
        }}
      />
      <ActionForm
        action="share_graph"
        submit="Share"
        input={(field) => ({ id, brokerId: field("who"), level: field("level") as "read" })}
      >
        <Field
          label="Agent or connected node"
          name="who"
          required
          suggestions={[...agents, ...peers.map(({ name }) => name)]}
        />
        <Field label="Right" name="level" options={["read", "write", "admin"]} />
      </ActionForm>
    </Card>
  );
}

function History({ id }: { id: string }): ReactNode {
  const history = useAction("graph_history", { id, limit: 15 }, { live: ["graph-content"] });
  return (
    <Card title="History">
      <Table
        rows={history.data?.changes.toReversed() ?? []}
        rowKey={(row) => row.id}
        empty={<Empty title="No changes yet" />}
        columns={{
          Change: ({ type, targetType, newValue, targetId }) =>
            `${type} ${targetType} ${newValue ? (targetType === "edge" ? newValue.type : labelOf(newValue)) : targetId}`,
          By: ({ author, replicaId }) => `${author} at ${replicaId}`,
          When: ({ timestamp }) => <Time at={timestamp} />,
        }}
      />
    </Card>
  );
}

function Open({ summary }: { summary: Summary }): ReactNode {
  const { id, name, description, writable, replica } = summary;
  const [selected, select] = useState("");
  const graph = useLiveGraph(id, selected);
  const command = useCommand("edit_graph");
  const node = graph.node.get(selected);
  return (
    <Page
      title={name}
      hint={description}
      actions={
        <>
          {replica && (
            <ActionButton action="join_graph" input={{ id }}>
              Sync now
            </ActionButton>
          )}
          <ActionButton
            action="delete_graph"
            input={{ id }}
            tone="danger"
            confirm="Delete this node's copy, with its history?"
            onDone={() => navigate("/graphs")}
          >
            Delete graph
          </ActionButton>
        </>
      }
    >
      <Row>
        <Badge tone={graph.connected ? "good" : "warn"}>{graph.connected ? "Connected" : "Connecting"}</Badge>
        {replica && <Badge>{replica.status}</Badge>}
        {graph.others.map((other) => (
          <Badge key={other.replicaId} tone="info">{`Also here: ${other.name}`}</Badge>
        ))}
      </Row>
      {replica?.problem && <Notice tone="warn">{replica.problem}</Notice>}
      <Problem error={command.error} />
      <Canvas
        graph={graph}
        selected={selected}
        onSelect={select}
        edit={writable ? (edit) => command.mutateAsync({ id, edits: [edit] }) : undefined}
      />
      <Conflicts id={id} graph={graph} />
      <Columns>
        {writable && (
          <Card title="New node">
            <ActionForm
              action="edit_graph"
              submit="Add node"
              input={(field) => ({
                id,
                edits: [{ op: "add_node", type: field("type"), data: { label: field("label") } }],
              })}
            >
              <Field label="Label" name="label" required />
              <Field label="Type" name="type" defaultValue="Note" required />
            </ActionForm>
          </Card>
        )}
        {node && <Inspector key={node.id} id={id} graph={graph} node={node} writable={writable} />}
        <Members graph={summary} />
        <History id={id} />
      </Columns>
    </Page>
  );
}

export default function Editor({ id }: { id: string }): ReactNode {
  const list = useAction("list_graphs", {}, { live: ["graphs"] });
  return (
    <Loaded query={list}>
      {({ contexts }) => {
        const summary = contexts.find((each) => each.id === id);
        return summary ? <Open summary={summary} /> : <Empty title="There is no such graph" />;
      }}
    </Loaded>
  );
}
