import type { ReactNode } from "react";
import { clip } from "../../src/protocols/text.ts";
import {
  Badge,
  Card,
  definePage,
  Empty,
  Field,
  Loaded,
  Notice,
  Page,
  type ResultOf,
  Row,
  TabbedViews,
  Table,
  Text,
  Time,
  useAction,
  useParam,
} from "../kit/index.ts";
import { LogIn } from "./servers/log-in.tsx";

/** A server's state and the node's messages change without an announcement. */
const POLLED = { everyMs: 3000, live: ["config"] };
const LEVELS = ["trace", "debug", "info", "warn", "error", "fatal"];

function Server({ server }: { server: ResultOf<"list_servers">[number] }): ReactNode {
  const { name, state, transport, problem, restarts, tools, withheld } = server;
  const hint = [transport, `${tools.length} tools`, restarts > 0 && `restarted ${restarts} times`]
    .filter(Boolean)
    .join(" · ");
  return (
    <Card title={name} hint={hint} actions={<Badge>{state}</Badge>}>
      {problem && <Notice tone="bad">{problem}</Notice>}
      {problem?.includes("ambit login") && <LogIn server={name} />}
      {withheld.length > 0 && (
        <Notice tone="warn">
          New or changed, and withheld until you accept them in the inbox: <Text>{withheld.join(", ")}</Text>
        </Notice>
      )}
      {tools.length > 0 && (
        <details>
          <summary>Tools</summary>
          <Table
            rows={tools}
            rowKey={(tool) => tool.name}
            wideOnly={["Description"]}
            columns={{
              Action: (tool) => <Text mono>{tool.name}</Text>,
              Effect: ({ effect, egress, destructive }) => (
                <Row>
                  <Badge>{effect}</Badge>
                  {egress && <Badge tone="warn">egress</Badge>}
                  {destructive && <Badge tone="bad">destructive</Badge>}
                </Row>
              ),
              Description: ({ description }) => clip(description, 120),
            }}
          />
        </details>
      )}
    </Card>
  );
}

function Upstreams(): ReactNode {
  return (
    <Loaded query={useAction("list_servers", {}, POLLED)}>
      {(servers) =>
        servers.length > 0 ? (
          servers.map((server) => <Server key={server.name} server={server} />)
        ) : (
          <Empty title="No MCP servers yet" command="ambit apply">
            Paste the entries of a .mcp.json under <code>mcpServers</code> in ambit.yaml, then apply it.
          </Empty>
        )
      }
    </Loaded>
  );
}

function Health(): ReactNode {
  return (
    <Loaded query={useAction("doctor", {}, { live: ["config", "controls"], everyMs: 10_000 })}>
      {(findings) => (
        <Table
          rows={findings}
          rowKey={(_, index) => index}
          columns={{
            Status: ({ status }) => <Badge>{status}</Badge>,
            Part: ({ subject }) => subject,
            Finding: ({ message }) => message,
          }}
        />
      )}
    </Loaded>
  );
}

function Messages(): ReactNode {
  const [level, setLevel] = useParam("level");
  const [text, setText] = useParam("text");
  const matches = (message: Record<string, unknown>): boolean =>
    LEVELS.indexOf(String(message.level)) >= LEVELS.indexOf(level) &&
    JSON.stringify(message).toLowerCase().includes(text.toLowerCase());
  return (
    <>
      <Row>
        <Field
          label="At least"
          options={[["", "Any level"], "info", "warn", "error"]}
          value={level}
          onChange={setLevel}
        />
        <Field label="Containing" type="search" value={text} onChange={setText} />
      </Row>
      <Loaded query={useAction("node_messages", {}, POLLED)}>
        {(messages) => (
          <Table
            rows={messages.filter(matches).reverse()}
            rowKey={(_, index) => index}
            wideOnly={["Time"]}
            empty={
              <Empty title="No messages">
                The node's latest 1,000 show here. AMBIT_LOG_LEVEL=debug makes it say more.
              </Empty>
            }
            columns={{
              Time: ({ time }) => <Time exact at={String(time)} />,
              Level: (message) => <Badge>{String(message.level)}</Badge>,
              Message: ({ msg }) => String(msg ?? ""),
              Fields: ({ time: _time, level: _level, msg: _msg, ...rest }) => (
                <Text mono>
                  {Object.entries(rest)
                    .map(([name, value]) => `${name}=${JSON.stringify(value)}`)
                    .join(" ")}
                </Text>
              ),
            }}
          />
        )}
      </Loaded>
    </>
  );
}

function Servers(): ReactNode {
  return (
    <Page title="Servers">
      <TabbedViews of={{ "MCP servers": Upstreams, Health, "Node log": Messages }} />
    </Page>
  );
}

export default definePage({ title: "Servers", order: 45, component: Servers });
