import { lazy, type ReactNode, Suspense } from "react";
import {
  ActionForm,
  Badge,
  Card,
  definePage,
  Empty,
  Field,
  Link,
  Loaded,
  Loading,
  Page,
  Table,
  Text,
  Time,
  useAction,
  useParam,
} from "../kit/index.ts";

const Editor = lazy(() => import("./graphs/editor.tsx"));

function Graphs(): ReactNode {
  const [id, open] = useParam("id");
  const list = useAction("list_graphs", {}, { live: ["graphs"] });
  if (id) {
    return (
      <Suspense fallback={<Loading />}>
        <Editor key={id} id={id} />
      </Suspense>
    );
  }
  return (
    <Page title="Graphs" hint="Graphs that you edit together with your agents and with other people's nodes.">
      <Loaded query={list}>
        {({ contexts }) => (
          <Table
            rows={contexts}
            rowKey={(row) => row.id}
            empty={<Empty title="No shared graphs yet" command="ambit graphs create NAME" />}
            columns={{
              Name: (row) => (
                <Link to="/graphs" params={{ id: row.id }}>
                  <Text>{row.name}</Text>
                </Link>
              ),
              State: (row) => <Badge>{row.replica?.status ?? "home"}</Badge>,
              Members: (row) => row.accessList.map(({ name }) => name).join(", "),
              Added: (row) => <Time at={row.createdAt} />,
            }}
          />
        )}
      </Loaded>
      <Card title="New graph">
        <ActionForm
          action="create_graph"
          submit="Create"
          input={(field) => ({ name: field("name"), conflictResolution: field("resolution") as "manual" })}
          onDone={(graph) => open(graph.id)}
        >
          <Field label="Name" name="name" required />
          <Field
            label="When two edit one field at once"
            name="resolution"
            options={[
              ["auto_merge", "Show the later value"],
              ["manual", "Keep both until a person chooses"],
            ]}
          />
        </ActionForm>
      </Card>
    </Page>
  );
}

export default definePage({ title: "Graphs", order: 72, component: Graphs });
