import { type ReactNode, useState } from "react";
import {
  ActionButton,
  Badge,
  Card,
  Code,
  definePage,
  Empty,
  Facts,
  Loaded,
  Notice,
  Page,
  type ResultOf,
  Row,
  Stack,
  Table,
  Text,
  Time,
  useAction,
} from "../kit/index.ts";

type State = ResultOf<"list_channels">[number];

function Channel({ state }: { state: State }): ReactNode {
  const { id: channel, type, status, detail, links, waiting, problem } = state;
  const [code, setCode] = useState<{ text: string; newestLink?: string }>();
  const [tested, setTested] = useState(false);
  const newestLink = links.at(-1)?.at;
  const tone = status === "connected" ? "good" : status === "error" ? "bad" : undefined;
  return (
    <Card title={channel}>
      <Stack>
        <Facts
          of={{
            Type: type,
            Status: <Badge tone={tone}>{status}</Badge>,
            Detail: detail,
            "Waiting to be sent": waiting,
          }}
        />
        {problem && (
          <Notice tone="bad">
            <Time at={problem.at} />: <Text>{problem.message}</Text>
          </Notice>
        )}
        {type !== "webhook" && (
          <Table
            rows={links}
            rowKey={(link) => link.account}
            empty={<p>No account is linked, so everyone who writes here is a stranger.</p>}
            columns={{
              Account: (link) => link.account,
              "Acts as": (link) => link.person,
              Linked: (link) => <Time at={link.at} />,
              _Unlink: ({ account }) => (
                <ActionButton action="unlink_channel" input={{ channel, account }} confirm={`Unlink ${account}?`}>
                  Unlink
                </ActionButton>
              ),
            }}
          />
        )}
        {code && code.newestLink === newestLink && (
          <>
            <p>Within 15 minutes, send this to the node in private. Whoever sends it acts as you.</p>
            <Code>{code.text}</Code>
          </>
        )}
        {tested && <Notice>A test message was sent.</Notice>}
        <Row>
          {type !== "webhook" && (
            <ActionButton
              action="link_channel"
              input={{ channel }}
              onDone={(issued) => setCode({ text: issued.code, newestLink })}
            >
              Link an account
            </ActionButton>
          )}
          <ActionButton action="test_channel" input={{ channel }} onDone={() => setTested(true)}>
            Send a test
          </ActionButton>
        </Row>
      </Stack>
    </Card>
  );
}

function Channels(): ReactNode {
  const channels = useAction("list_channels", {});
  return (
    <Page title="Channels" hint="Where you can talk to the node, and decide its requests.">
      <Loaded query={channels}>
        {(states) =>
          states.length === 0 ? (
            <Empty title="No channels yet" command="ambit channel add slack" />
          ) : (
            states.map((state) => <Channel key={state.id} state={state} />)
          )
        }
      </Loaded>
    </Page>
  );
}

export default definePage({ title: "Channels", order: 62, component: Channels });
