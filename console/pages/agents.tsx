import type { ReactNode } from "react";
import {
  ActionButton,
  Badges,
  Card,
  definePage,
  Empty,
  Link,
  Loaded,
  Page,
  Row,
  Table,
  Tabs,
  Text,
  Time,
  useAction,
  useParam,
} from "../kit/index.ts";
import { Switches } from "../shell/switches.tsx";
import { type Agent, type Credential, Reach } from "./agents/reach.tsx";
import { Spend } from "./agents/spend.tsx";

function Credentials({ rows, agent }: { rows: readonly Credential[]; agent: string }): ReactNode {
  return (
    <Table
      rows={rows}
      rowKey={({ id }) => id}
      wideOnly={["Issued", "Expires"]}
      empty={<Empty title="No tokens or runs yet" command={`ambit connect claude --agent ${agent}`} />}
      columns={{
        Credential: ({ id, note }) => (
          <>
            <Text mono>{id}</Text> <Text>{note}</Text>
          </>
        ),
        Labels: ({ taint }) => (
          <Row>
            <Badges of={taint.labels} />
          </Row>
        ),
        Issued: ({ createdAt }) => <Time at={createdAt} />,
        Expires: ({ expiresAt }) => (expiresAt ? <Time at={expiresAt} /> : "never"),
        _Actions: ({ id, taint }) => (
          <Row>
            {taint.labels.length > 0 && (
              <ActionButton
                action="clear_labels"
                input={{ run: id }}
                confirm="The run still knows what it read, and its calls will no longer be held for that."
              >
                Clear labels
              </ActionButton>
            )}
            <ActionButton
              action="revoke_token"
              input={{ id }}
              tone="danger"
              confirm="This ends the credential and its descendants, and cancels their calls."
            >
              Revoke
            </ActionButton>
          </Row>
        ),
      }}
    />
  );
}

function Details({ agent }: { agent: Agent }): ReactNode {
  const { name } = agent;
  const credentials = useAction("list_tokens", { agent: name }).data ?? [];
  const controls = useAction("node_status", {}, { live: ["config", "controls"] }).data?.controls;
  const hint = (
    <>
      <Text>{agent.type}</Text> · {agent.actions.length} actions ·{" "}
      <Link to="/activity" params={{ agent: name }}>
        activity
      </Link>
    </>
  );
  return (
    <>
      <Card title={name} hint={hint} actions={<Switches agent={name} state={controls?.[name]} />}>
        <Reach agent={agent} credentials={credentials} />
      </Card>
      <Card title="Spend">
        <Spend agent={name} />
      </Card>
      <Card title="Tokens and runs">
        <Credentials rows={credentials} agent={name} />
      </Card>
    </>
  );
}

function Chosen({ name }: { name: string }): ReactNode {
  const query = useAction("get_agent", { agent: name }, { live: ["config", "controls"], everyMs: 10_000 });
  return <Loaded query={query}>{(agent) => <Details agent={agent} />}</Loaded>;
}

function Agents(): ReactNode {
  const [chosen, choose] = useParam("agent");
  const query = useAction("list_agents", {}, { live: ["config"] });
  const agent = query.data?.find(({ name }) => name === chosen) ?? query.data?.[0];
  return (
    <Page title="Agents">
      <Loaded query={query}>
        {(agents) =>
          agent ? (
            <>
              <Tabs tabs={agents.map(({ name }) => name)} value={agent.name} onChange={choose} />
              <Chosen key={agent.name} name={agent.name} />
            </>
          ) : (
            <Empty title="No agents yet" command={"agents:\n  coder: { roles: [staff] }"}>
              Add one to ambit.yaml, then approve the change in the inbox.
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}

export default definePage({ title: "Agents", order: 30, component: Agents });
