import type { ReactNode } from "react";
import { clip } from "../../src/protocols/text.ts";
import {
  ActionForm,
  Badge,
  Card,
  definePage,
  Empty,
  Field,
  Link,
  Loaded,
  navigate,
  Page,
  Table,
  Text,
  Time,
  useAction,
  useParam,
} from "../kit/index.ts";
import { RunOutput } from "./workflows/output.tsx";
import { Workflow } from "./workflows/workflow.tsx";

function Overview(): ReactNode {
  const workflows = useAction("list_workflows", {}, { live: ["workflow"] });
  const runs = useAction("list_tasks", { limit: 20 }, { live: ["task"] });
  return (
    <Page title="Workflows" hint="Goals that agents work on in parallel, each task checked before it is merged.">
      <Loaded query={workflows}>
        {(rows) => (
          <Table
            rows={rows}
            rowKey={(row) => row.id}
            empty={<Empty title="No workflows yet" command='ambit run "add rate limiting to the API"' />}
            columns={{
              Goal: (row) => (
                <Link to="/workflows" params={{ id: row.id }}>
                  <Text>{clip(row.goal, 120)}</Text>
                </Link>
              ),
              Status: (row) => <Badge>{row.status}</Badge>,
              Done: (row) => `${row.done} of ${row.total}`,
              By: (row) => row.agent,
              Started: (row) => <Time at={row.createdAt} />,
            }}
          />
        )}
      </Loaded>
      <Card title="Start one" hint="You are asked to approve its plan, and each merge, in the inbox.">
        <ActionForm
          action="start_workflow"
          input={(field) => ({ goal: field("goal") })}
          submit="Plan it"
          onDone={({ id }) => navigate(`/workflows?id=${id}`)}
        >
          <Field label="Goal" name="goal" rows={2} required />
        </ActionForm>
      </Card>
      {runs.data?.length ? (
        <Card title="Latest runs" hint="Of workflows, sessions and delegations.">
          <Table
            rows={runs.data}
            rowKey={(row) => row.id}
            empty={null}
            columns={{
              Task: (row) => (
                <Link to="/workflows" params={{ run: row.id }}>
                  <Text>{row.title ?? row.origin}</Text>
                </Link>
              ),
              Status: (row) => <Badge>{row.status}</Badge>,
              Agent: (row) => row.agent,
              Changed: (row) => <Time at={row.updatedAt} />,
            }}
          />
        </Card>
      ) : null}
    </Page>
  );
}

function Workflows(): ReactNode {
  const [[id], [run]] = [useParam("id"), useParam("run")];
  if (id) return <Workflow id={id} />;
  if (!run) return <Overview />;
  return (
    <Page title="Run">
      <Card>
        <RunOutput key={run} id={run} />
      </Card>
    </Page>
  );
}

export default definePage({ title: "Workflows", order: 50, component: Workflows });
