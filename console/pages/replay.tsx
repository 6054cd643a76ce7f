import type { ReactNode } from "react";
import { Badge, Button, Card, definePage, Empty, Facts, Page, Problem, Table, useCommand } from "../kit/index.ts";

function Changes(): ReactNode {
  const { data, error, isPending, mutate } = useCommand("replay_history");
  return (
    <Card title="What would change">
      <Button disabled={isPending} onClick={() => mutate({})}>
        Replay against the file on disk
      </Button>
      <Problem error={error} />
      {data && (
        <>
          <Facts
            of={{
              "Recorded calls": data.calls,
              "Decided differently": data.changed,
              "Could not be checked": data.unchecked,
            }}
          />
          <Table
            rows={data.groups}
            rowKey={({ agent, rule, from }) => `${agent} ${rule} ${from}`}
            empty={<Empty title="No decision would change" />}
            columns={{
              Agent: (row) => row.agent,
              Rule: (row) => row.rule,
              Was: (row) => <Badge>{row.from}</Badge>,
              "Would be": (row) => <Badge>{row.to}</Badge>,
              Calls: (row) => row.count,
              "Such as": (row) => [...new Set(row.calls.map(({ action }) => action))].join(", "),
            }}
          />
        </>
      )}
    </Card>
  );
}

function Suggestions(): ReactNode {
  const { data, error, isPending, mutate } = useCommand("suggest_roles");
  return (
    <Card title="The narrowest roles">
      <Button disabled={isPending} onClick={() => mutate({})}>
        Suggest roles
      </Button>
      <Problem error={error} />
      {data && (
        <Table
          rows={data}
          rowKey={(row) => row.agent}
          empty={<Empty title="No agent is configured" />}
          columns={{
            Agent: (row) => row.agent,
            Allow: (row) => row.role.allow.join(", "),
            Ask: (row) => row.role.ask.join(", "),
            "Unused grants": (row) => row.unused.length,
          }}
        />
      )}
    </Card>
  );
}

function Replay(): ReactNode {
  return (
    <Page title="Replay" hint="Try an edited configuration on what agents have already done. Nothing runs.">
      <Changes />
      <Suggestions />
    </Page>
  );
}

export default definePage({ title: "Replay", order: 83, component: Replay });
