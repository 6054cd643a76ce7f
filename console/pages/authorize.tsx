import { type ReactNode, useState } from "react";
import {
  ActionButton,
  Card,
  definePage,
  Empty,
  Facts,
  Field,
  Loaded,
  Notice,
  Page,
  Row,
  Text,
  useAction,
  useAgentNames,
  useParam,
} from "../kit/index.ts";

/** The OAuth consent page. No agent is chosen at first, so that no single click can let a client in. */
function Authorize(): ReactNode {
  const [request] = useParam("request");
  const [name, setName] = useState("");
  const agents = useAgentNames();
  const agent = useAction("get_agent", { agent: name }, { live: ["config"], enabled: name !== "" }).data;
  const leave = ({ redirect }: { redirect: string }): void => location.assign(redirect);
  const offered = (decision: string): string | undefined =>
    agent?.actions.flatMap((action) => (action.decision === decision ? action.name : [])).join(", ");
  return (
    <Page
      title="Connect a client"
      hint="A client asks to use this node's MCP endpoint. Go on only if you just asked it to."
    >
      <Loaded query={useAction("review_oauth_request", { request }, { live: false })}>
        {(client) => (
          <Card>
            <Facts
              of={{
                "Calls itself": client.name,
                "Published by": client.publishedBy,
                "Access goes to": <Text mono>{client.redirect}</Text>,
              }}
            />
            <Notice tone="warn">Any client can give itself any name. Check the address that access goes to.</Notice>
            {agents?.length === 0 && (
              <Empty title="No agents yet">Add one to ambit.yaml, and it can be chosen here.</Empty>
            )}
            <Row>
              <Field
                label="It becomes the agent"
                options={[["", "Choose…"], ...(agents ?? [])]}
                value={name}
                onChange={setName}
              />
            </Row>
            {agent && (
              <Facts
                of={{
                  Roles: agent.roles.join(", "),
                  "May call": offered("allow"),
                  "Must ask for": offered("ask"),
                  Never: "Approving, applying configuration, issuing credentials, or pausing or halting the whole node",
                  Until: "You revoke it under Agents, or it goes unused for 30 days",
                }}
              />
            )}
            <Row>
              <ActionButton action="answer_oauth_request" input={{ request }} onDone={leave}>
                Refuse
              </ActionButton>
              <ActionButton
                action="answer_oauth_request"
                input={{ request, agent: name }}
                onDone={leave}
                tone="primary"
                disabled={!agent}
              >
                Connect
              </ActionButton>
            </Row>
          </Card>
        )}
      </Loaded>
    </Page>
  );
}

export default definePage({ title: "Connect a client", component: Authorize });
