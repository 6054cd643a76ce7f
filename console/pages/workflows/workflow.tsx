import type { ReactNode } from "react";
import type { ResultOf } from "../../../src/client/client.ts";
import { clip } from "../../../src/protocols/text.ts";
import {
  ActionButton,
  Badge,
  Card,
  Diff,
  Facts,
  Graph,
  Link,
  Loaded,
  Notice,
  Page,
  Stack,
  Table,
  Text,
  type Tone,
  useAction,
  useParam,
} from "../../kit/index.ts";
import { RunOutput } from "./output.tsx";

type View = ResultOf<"get_workflow">;
type Step = View["tasks"][number];

/** A larger graph cannot be read, so only the table shows it. */
const LARGEST_GRAPH = 200;
const TONES: Partial<Record<Step["status"], Tone>> = {
  done: "good",
  failed: "bad",
  asking: "warn",
  waiting: "plain",
  skipped: "plain",
  cancelled: "plain",
};
const toneOf = ({ status }: Step): Tone => TONES[status] ?? "info";

function Changes({ id, task }: { id: string; task?: string }): ReactNode {
  const changes = useAction("workflow_diff", { id, task }, { live: ["workflow"] });
  return (
    <Loaded query={changes}>
      {({ diff }) => (diff ? <Diff>{diff}</Diff> : <p className="muted">No changes yet.</p>)}
    </Loaded>
  );
}

function Tasks({ view }: { view: View }): ReactNode {
  const [selected, select] = useParam("task");
  const { id, tasks } = view;
  const step = tasks.find((each) => each.id === selected);
  return (
    <>
      <Card title="Tasks">
        {tasks.length <= LARGEST_GRAPH && (
          <Graph
            label="The tasks, and which need which"
            nodes={tasks.map((each) => ({ id: each.id, label: each.id, detail: each.status, tone: toneOf(each) }))}
            edges={tasks.flatMap((each) => each.needs.map((from) => ({ from, to: each.id })))}
            selected={selected}
            onSelect={select}
          />
        )}
        <Table
          rows={
            tasks.length <= LARGEST_GRAPH
              ? tasks
              : tasks.filter(({ status }) => status !== "done").slice(0, LARGEST_GRAPH)
          }
          rowKey={(row) => row.id}
          empty={<p className="muted">Every task is done.</p>}
          columns={{
            Task: (row) => (
              <Link to="/workflows" params={{ id, task: row.id }}>
                <Text>{row.title ?? row.id}</Text>
              </Link>
            ),
            Status: (row) => <Badge tone={toneOf(row)}>{row.status}</Badge>,
            Check: (row) => <Text mono>{clip(row.check ?? "none", 80)}</Text>,
            Note: (row) => row.error?.code ?? view.active.find((run) => run.id === row.tasks.at(-1))?.waiting?.message,
          }}
        />
      </Card>
      {step && (
        <Card title={`Runs of ${step.id}`}>
          <Stack>
            {step.tasks.length > 0 ? (
              step.tasks.map((run) => <RunOutput key={run} id={run} />)
            ) : (
              <p className="muted">None yet.</p>
            )}
          </Stack>
        </Card>
      )}
      <Card title={step ? `Change of ${step.id}` : "Merged so far"}>
        <Changes id={id} task={step?.id} />
      </Card>
    </>
  );
}

function Controls({ view: { id, status, finished } }: { view: View }): ReactNode {
  if (status === "succeeded") return null;
  return finished ? (
    <ActionButton action="retry_workflow" input={{ id }}>
      Try the rest again
    </ActionButton>
  ) : (
    <ActionButton action="cancel_workflow" input={{ id }} confirm="End this workflow and all its runs?">
      Cancel
    </ActionButton>
  );
}

export function Workflow({ id }: { id: string }): ReactNode {
  const workflow = useAction("get_workflow", { id }, { live: ["workflow", "task"] });
  return (
    <Page title={`Workflow ${id}`} actions={workflow.data && <Controls view={workflow.data} />}>
      <Loaded query={workflow}>
        {(view) => (
          <>
            {(view.status === "approving" || view.tasks.some(({ status }) => status === "asking")) && (
              <Notice tone="warn">
                A decision waits in the <Link to="/inbox">inbox</Link>.
              </Notice>
            )}
            <Card>
              <Facts
                of={{
                  Goal: view.goal,
                  Status: <Badge>{view.status}</Badge>,
                  Done: `${view.done} of ${view.total}`,
                  Branch: view.branch,
                  Budget: view.budget.map(({ name, used, limit }) => `${name}: ${used} of ${limit}`).join(", "),
                  Failure: view.error?.message,
                  Summary: view.summary,
                }}
              />
            </Card>
            {view.status === "planning" && view.active[0] && (
              <Card title="Planner">
                <RunOutput key={view.active[0].id} id={view.active[0].id} />
              </Card>
            )}
            {view.tasks.length > 0 && <Tasks view={view} />}
          </>
        )}
      </Loaded>
    </Page>
  );
}
