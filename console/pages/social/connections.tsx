import { type ReactNode, useState } from "react";
import {
  ActionButton,
  ActionForm,
  Badge,
  Button,
  Card,
  Code,
  Columns,
  Dialog,
  Empty,
  Facts,
  Field,
  listIn,
  type ResultOf,
  Row,
  Table,
  Time,
  useAction,
} from "../../kit/index.ts";

type Connection = ResultOf<"accept_connection">;

export const isLive = ({ state }: Connection): boolean => state === "accepted" || state === "muted";
const waits = ({ state, direction }: Connection): boolean => state === "requested" && direction === "incoming";
const rolesIn = (field: (name: string) => string): string[] => listIn(field("roles"));

function Roles({ held = [] }: { held?: readonly string[] }): ReactNode {
  return <Field label="Roles that they hold here" name="roles" placeholder="None" defaultValue={held.join(", ")} />;
}

function Manage({ connection, onClose }: { connection: Connection; onClose(): void }): ReactNode {
  const { id, name, brokerId, endpoint, message, requestedPermissions, state, close } = connection;
  return (
    <Dialog title="Connection" onClose={onClose}>
      <Facts
        of={{
          Name: name,
          DID: brokerId,
          Address: endpoint,
          Message: message,
          "Asked for": requestedPermissions.join(", "),
        }}
      />
      {(waits(connection) || isLive(connection)) && (
        <ActionForm
          action={waits(connection) ? "accept_connection" : "update_connection"}
          submit={waits(connection) ? "Accept" : "Save roles"}
          input={(field) => ({ id, grantedPermissions: rolesIn(field) })}
          onDone={onClose}
        >
          <Roles held={connection.grantedPermissions} />
        </ActionForm>
      )}
      <Row>
        {isLive(connection) && (
          <>
            <ActionButton action="update_connection" input={{ id, close: !close }}>
              {close ? "Not close" : "Mark as close"}
            </ActionButton>
            <ActionButton action="update_connection" input={{ id, muted: state !== "muted" }}>
              {state === "muted" ? "Unmute" : "Mute"}
            </ActionButton>
          </>
        )}
        <ActionButton
          action={waits(connection) ? "reject_connection" : "remove_connection"}
          input={{ id }}
          onDone={onClose}
        >
          {waits(connection) ? "Decline" : state === "blocked" ? "Unblock" : "Remove"}
        </ActionButton>
        {state !== "blocked" && (
          <ActionButton action="block_connection" input={{ id }} tone="danger" onDone={onClose}>
            Block
          </ActionButton>
        )}
      </Row>
    </Dialog>
  );
}

function Find(): ReactNode {
  const [results, setResults] = useState<ResultOf<"discover_people">["results"]>();
  return (
    <Card title="Find someone">
      <ActionForm
        action="discover_people"
        submit="Find"
        onDone={(found) => setResults(found.results)}
        input={(field) => ({ method: field("method") as "search", query: field("query") })}
      >
        <Field
          label="By"
          name="method"
          options={[
            ["search", "Words in a peer's profile"],
            ["did", "DID"],
            ["webid", "WebID"],
          ]}
        />
        <Field label="Query" name="query" required />
      </ActionForm>
      {results && (
        <Table
          rows={results}
          rowKey={(_, index) => index}
          empty={<Empty title="Nobody was found" />}
          columns={{ Name: (row) => row.displayName, About: (row) => row.bio, Address: (row) => row.endpoint }}
        />
      )}
    </Card>
  );
}

export function Connections(): ReactNode {
  const connections = useAction("list_connections", {}, { live: ["social", "peers"] }).data?.connections ?? [];
  const [managed, manage] = useState("");
  const chosen = connections.find(({ id }) => id === managed);
  return (
    <>
      <Table
        rows={connections}
        rowKey={(row) => row.id}
        empty={<Empty title="No connections yet" command="ambit social invite" />}
        wideOnly={["Address"]}
        columns={{
          Name: (row) => row.name,
          State: (row) => <Badge>{row.state}</Badge>,
          Roles: (row) => row.grantedPermissions.join(", "),
          Address: (row) => row.endpoint,
          _Manage: (row) => <Button onClick={() => manage(row.id)}>{waits(row) ? "Answer" : "Manage"}</Button>,
        }}
      />
      {chosen && <Manage connection={chosen} onClose={() => manage("")} />}
      <Columns>
        <Card title="Ask to connect">
          <ActionForm
            action="request_connection"
            submit="Send request"
            input={(field) => ({
              toBrokerId: field("to").trim(),
              message: field("message"),
              grantedPermissions: rolesIn(field),
            })}
          >
            <Field label="Their address, WebID or DID" name="to" required />
            <Field label="Message" name="message" />
            <Roles />
          </ActionForm>
        </Card>
        <Find />
      </Columns>
    </>
  );
}

export function Invites(): ReactNode {
  const invites = useAction("list_invites", {}, { live: ["social"] }).data?.invites ?? [];
  const [link, show] = useState("");
  return (
    <>
      <Table
        rows={invites}
        rowKey={(row) => row.id}
        empty={<Empty title="No invites yet" command="ambit social invite" />}
        columns={{
          Used: (row) => `${row.useCount} of ${row.maxUses}`,
          Roles: (row) => row.grantedPermissions.join(", "),
          Expires: (row) => <Time at={row.expiresAt} />,
          _Actions: ({ id, url }) => (
            <Row>
              <Button onClick={() => show(url)}>Show link</Button>
              <ActionButton action="withdraw_invite" input={{ id }}>
                Withdraw
              </ActionButton>
            </Row>
          ),
        }}
      />
      {link && (
        <Dialog title="Whoever uses this link is connected" onClose={() => show("")}>
          <Code>{link}</Code>
        </Dialog>
      )}
      <Columns>
        <Card title="New invite">
          <ActionForm
            action="create_invite"
            submit="Create invite"
            onDone={({ url }) => show(url)}
            input={(field) => ({
              maxUses: Number(field("uses")),
              expiresInHours: Number(field("hours")),
              grantedPermissions: rolesIn(field),
            })}
          >
            <Field label="Uses" name="uses" type="number" defaultValue="1" required />
            <Field label="Hours" name="hours" type="number" defaultValue="168" required />
            <Roles />
          </ActionForm>
        </Card>
        <Card title="Use someone's invite">
          <ActionForm
            action="use_invite"
            submit="Connect"
            input={(field) => ({ code: field("link"), grantedPermissions: rolesIn(field) })}
          >
            <Field label="Link" name="link" required />
            <Roles />
          </ActionForm>
        </Card>
      </Columns>
    </>
  );
}
