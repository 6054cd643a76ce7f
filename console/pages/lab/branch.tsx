import type { ReactNode } from "react";
import { visibleLine } from "../../../src/protocols/text.ts";
import {
  ActionForm,
  Badge,
  Card,
  Columns,
  Empty,
  Field,
  Link,
  Loaded,
  Row,
  Table,
  Text,
  useAction,
} from "../../kit/index.ts";

export function Branch({ id }: { id: string }): ReactNode {
  return (
    <Loaded query={useAction("get_branch", { branch_id: id })}>
      {({ title, intent, status, observations, messages }) => (
        <Columns>
          <Card title={visibleLine(title)} hint={intent}>
            <Row>
              <Badge>{status}</Badge>
              <Link to="/lab">All branches</Link>
            </Row>
            <Table
              rows={observations.filter(({ kind }) => kind === "finding")}
              rowKey={(row) => row.id}
              empty={<Empty title="No findings yet" />}
              columns={{ Findings: (row) => `${row.text}\n“${row.quote}”\n${row.url}` }}
            />
          </Card>
          <Card title="Conversation" hint="Only a command acts: /activate, /note, /draft, /fork, /archive and others.">
            {messages.map(({ seq, author, text }) => (
              <p key={seq}>
                <span className="muted">
                  <Text>{author}</Text>
                </span>
                <br />
                <Text>{text}</Text>
              </p>
            ))}
            <ActionForm
              action="send_chat"
              submit="Send"
              input={(field) => ({ branch_id: id, message: field("message") })}
            >
              <Field label="Message" name="message" rows={3} required />
            </ActionForm>
          </Card>
        </Columns>
      )}
    </Loaded>
  );
}
