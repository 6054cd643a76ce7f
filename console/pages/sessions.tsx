import { type ReactNode, useState } from "react";
import {
  ActionButton,
  ActionForm,
  Badge,
  Button,
  Card,
  Columns,
  Dialog,
  definePage,
  Empty,
  Field,
  Loaded,
  Notice,
  Page,
  type ResultOf,
  Table,
  Tabs,
  Time,
  useAction,
  useParam,
} from "../kit/index.ts";
import { SessionDetail, StatusBadge, turnOf } from "./sessions/detail.tsx";

type Board = ResultOf<"session_board">;

const FILTERS = {
  All: undefined,
  Active: "active",
  "Needs a decision": "needs_decision",
  Blocked: "blocked",
  Done: "done",
  Archived: "archived",
} as const;

function NewSession({ agents, onClose }: { agents: Board["agents"]; onClose(id?: string): void }): ReactNode {
  const able = (role: "lead" | "worker"): string[] =>
    agents
      .filter((agent) => agent.enabled && agent.validation.valid && agent.capabilities.includes(role))
      .map(({ name }) => name);
  return (
    <Dialog title="New session" onClose={() => onClose()}>
      <ActionForm
        action="session_open"
        submit="Open"
        input={(field) => ({
          title: field("title"),
          goal: field("goal") || undefined,
          leadAgent: field("lead"),
          workerAgent: field("worker"),
        })}
        onDone={({ id }) => onClose(id)}
      >
        <Field label="Title" name="title" required />
        <Field label="Goal" name="goal" rows={4} />
        <Field label="Lead" name="lead" options={able("lead")} />
        <Field label="Worker" name="worker" options={able("worker")} />
      </ActionForm>
    </Dialog>
  );
}

function Agents({ agents }: Board): ReactNode {
  return (
    <Card title="Agents">
      <Table
        rows={agents}
        rowKey={({ name }) => name}
        columns={{
          Agent: ({ name }) => name,
          Roles: ({ capabilities }) => capabilities.join(", "),
          State: ({ validation, enabled, runner, runningCount, concurrencyLimit }) => {
            if (!validation.valid) return validation.errors.join(" ");
            if (!enabled || !runner) return enabled ? "No runner" : "Disabled";
            return `${runningCount}${concurrencyLimit ? ` of ${concurrencyLimit}` : ""} running`;
          },
          _Kill: ({ name, runningCount }) =>
            runningCount > 0 && (
              <ActionButton action="session_kill" input={{ scope: "agent", target: name }} confirm="End its runs?">
                Kill
              </ActionButton>
            ),
        }}
      />
    </Card>
  );
}

function Runs({ runs }: Board): ReactNode {
  return (
    <Card title="Runs">
      <Table
        rows={runs}
        rowKey={({ task }) => task}
        empty={<Empty title="Nothing is running" />}
        columns={{
          Agent: ({ agent, role }) => `${agent} (${role})`,
          Session: ({ sessionId }) => sessionId,
          State: ({ status, waiting }) => waiting ?? <Badge>{status}</Badge>,
          Started: ({ startedAt }) => <Time at={startedAt} />,
        }}
      />
    </Card>
  );
}

function Audit(): ReactNode {
  const audit = useAction("session_audit", { limit: 10 });
  return (
    <Card title="Audit trail">
      <Loaded query={audit}>
        {(entries) => (
          <Table
            rows={entries}
            rowKey={({ id }) => id}
            empty={<Empty title="Nobody has stepped in" />}
            columns={{
              Action: ({ action }) => action,
              By: ({ agent }) => agent,
              Outcome: ({ outcome }) => <Badge>{outcome}</Badge>,
              When: ({ at }) => <Time at={at} />,
            }}
          />
        )}
      </Loaded>
    </Card>
  );
}

function Sessions(): ReactNode {
  const [filter, setFilter] = useParam("show");
  const [selected, select] = useParam("id");
  const [opening, setOpening] = useState(false);
  const status = FILTERS[filter as keyof typeof FILTERS];
  const list = useAction("session_list", { status, limit: 200 }, { live: ["session"], keep: true });
  const board = useAction("session_board", {}, { live: ["session", "task", "controls", "config"] });
  const opened = (id = ""): void => {
    setOpening(false);
    select(id);
  };
  return (
    <Page
      title="Sessions"
      hint="A lead and a worker take turns on one goal."
      actions={
        <Button tone="primary" onClick={() => setOpening(true)}>
          New session
        </Button>
      }
    >
      {board.data?.gateOpen === false && <Notice tone="warn">Nothing is launched until the node is resumed.</Notice>}
      <Tabs tabs={Object.keys(FILTERS)} value={filter || "All"} onChange={setFilter} />
      <Loaded query={list}>
        {({ sessions }) => (
          <Table
            rows={sessions}
            rowKey={({ id }) => id}
            selected={selected}
            onSelect={({ id }) => select(id)}
            wideOnly={["Changed"]}
            empty={<Empty title="No sessions" command='ambit session open "GOAL" --lead AGENT --worker AGENT' />}
            columns={{
              Session: ({ title }) => title,
              Status: (session) => <StatusBadge status={session.status} />,
              Turn: turnOf,
              Changed: ({ updatedAt }) => <Time at={updatedAt} />,
            }}
          />
        )}
      </Loaded>
      <Loaded query={board}>
        {(data) => (
          <>
            <Columns>
              <Runs {...data} />
              <Agents {...data} />
            </Columns>
            {opening && <NewSession agents={data.agents} onClose={opened} />}
          </>
        )}
      </Loaded>
      <Audit />
      {selected && <SessionDetail id={selected} onClose={() => select("")} />}
    </Page>
  );
}

export default definePage({ title: "Sessions", order: 52, component: Sessions });
