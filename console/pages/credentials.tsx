import { type ReactNode, useState } from "react";
import {
  ActionButton,
  ActionForm,
  Badge,
  Card,
  definePage,
  Empty,
  Facts,
  Field,
  Json,
  Loaded,
  Page,
  Table,
  Time,
  useAction,
  useAgentNames,
} from "../kit/index.ts";

function Issue(): ReactNode {
  const [issued, setIssued] = useState<unknown>();
  const agents = useAgentNames();
  return (
    <Card title="Issue a credential">
      <ActionForm
        action="issue_credential"
        submit="Issue"
        onDone={setIssued}
        input={(field) => ({
          subject: field("subject"),
          type: field("type"),
          validForSeconds: Number(field("days")) * 86_400,
        })}
      >
        <Field label="Agent or DID" name="subject" required suggestions={agents} />
        <Field label="Credential type or role" name="type" required />
        <Field label="Days" name="days" type="number" defaultValue="30" required />
      </ActionForm>
      {issued !== undefined && <Json value={issued} />}
    </Card>
  );
}

function Credentials(): ReactNode {
  const list = useAction("list_credentials", { limit: 1000 });
  return (
    <Page
      title="Credentials"
      hint="Verifiable credentials that this node issued. Each gives its roles to a run that presents it."
    >
      <Loaded query={list}>
        {({ issuer, credentials }) => (
          <>
            <Facts of={{ Issuer: issuer }} />
            <Table
              rows={credentials}
              rowKey={(row) => row.id}
              empty={<Empty title="No credentials yet" command="ambit credentials issue AGENT ROLE" />}
              columns={{
                Type: (row) => row.credential.type.at(-1),
                Subject: (row) => row.subject,
                Roles: (row) => row.roles.join(", "),
                Status: (row) => <Badge>{row.status}</Badge>,
                Until: (row) => <Time at={row.credential.validUntil} />,
                _Revoke: (row) =>
                  row.status === "valid" && (
                    <ActionButton
                      action="revoke_credential"
                      input={{ id: row.id }}
                      confirm="Revoke it? Runs that hold it lose its roles at once."
                    >
                      Revoke
                    </ActionButton>
                  ),
              }}
            />
          </>
        )}
      </Loaded>
      <Issue />
    </Page>
  );
}

export default definePage({ title: "Credentials", order: 82, component: Credentials });
