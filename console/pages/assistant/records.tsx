import type { ReactNode } from "react";
import {
  ActionButton,
  ActionForm,
  Badge,
  Card,
  Empty,
  Field,
  type InputOf,
  Link,
  Loaded,
  Row,
  Table,
  Time,
  useAction,
} from "../../kit/index.ts";

export function Routines(): ReactNode {
  return (
    <>
      <Loaded query={useAction("list_routines", {})}>
        {(rows) => (
          <Table
            rows={rows}
            rowKey={(row) => row.id}
            empty={<Empty title="No routines yet" />}
            columns={{
              Routine: (row) => row.name,
              Schedule: (row) => `${row.schedule} (${row.timezone})`,
              Next: (row) => (row.enabled ? <Time at={row.nextRunAt} /> : <Badge>paused</Badge>),
              Last: ({ conversationId: id, lastRunAt }) =>
                id && (
                  <Link to="/assistant" params={{ id }}>
                    <Time at={lastRunAt} />
                  </Link>
                ),
              _Actions: ({ id, name, schedule, prompt, enabled }) => (
                <Row>
                  <ActionButton action="run_routine" input={{ id }}>
                    Run now
                  </ActionButton>
                  <ActionButton action="save_routine" input={{ id, name, schedule, prompt, enabled: !enabled }}>
                    {enabled ? "Turn off" : "Turn on"}
                  </ActionButton>
                  <ActionButton action="delete_routine" input={{ id }} confirm="Delete this routine?">
                    Delete
                  </ActionButton>
                </Row>
              ),
            }}
          />
        )}
      </Loaded>
      <Card title="Add a routine">
        <ActionForm
          action="save_routine"
          submit="Add"
          input={(field) => ({ name: field("name"), schedule: field("schedule"), prompt: field("prompt") })}
        >
          <Field label="Name" name="name" required />
          <Field label="Schedule, as cron" name="schedule" placeholder="30 7 * * MON-FRI" required />
          <Field label="What to ask the assistant" name="prompt" rows={3} required />
        </ActionForm>
      </Card>
    </>
  );
}

export function Contacts(): ReactNode {
  const input = (field: (name: string) => string) =>
    ({
      name: field("name"),
      did: field("did"),
      trustLevel: field("trust"),
      status: field("status"),
    }) as InputOf<"save_contact">;
  return (
    <>
      <Loaded query={useAction("list_contacts", {})}>
        {(rows) => (
          <Table
            rows={rows}
            rowKey={(row) => row.id}
            empty={<Empty title="No contacts yet" />}
            columns={{
              Name: (row) => row.displayName,
              DID: (row) => row.contactBrokerId,
              Trust: (row) => row.trustLevel,
              Status: (row) => <Badge>{row.status}</Badge>,
              _Delete: ({ id }) => (
                <ActionButton action="delete_contact" input={{ id }} confirm="Delete this contact?">
                  Delete
                </ActionButton>
              ),
            }}
          />
        )}
      </Loaded>
      <Card title="Add or change a contact">
        <ActionForm action="save_contact" submit="Save" input={input}>
          <Field label="Name" name="name" required />
          <Field label="DID" name="did" required />
          <Row>
            <Field label="Trust" name="trust" options={["public", "friend", "close", "family"]} />
            <Field label="Status" name="status" options={["accepted", "pending", "muted", "blocked"]} />
          </Row>
        </ActionForm>
      </Card>
    </>
  );
}

export function Tools(): ReactNode {
  const input = (field: (name: string) => string): InputOf<"register_tool"> => ({
    name: field("name"),
    category: field("category"),
    description: field("description"),
    endpoint: field("endpoint"),
    schema: JSON.parse(field("schema") || "{}"),
  });
  return (
    <>
      <Loaded query={useAction("list_registered_tools", {})}>
        {(rows) => (
          <Table
            rows={rows}
            rowKey={(row) => row.id}
            empty={<Empty title="No registered tools" />}
            columns={{
              Action: (row) => row.action,
              Endpoint: (row) => row.endpoint,
              By: (row) => row.registeredBy,
              Status: ({ status }) =>
                status === "pending" ? <Link to="/inbox">Waits in the inbox</Link> : <Badge>{status}</Badge>,
              _Remove: ({ id }) => (
                <ActionButton action="unregister_tool" input={{ id }} confirm="Remove this tool?">
                  Remove
                </ActionButton>
              ),
            }}
          />
        )}
      </Loaded>
      <Card title="Register a tool">
        <ActionForm action="register_tool" submit="Register" input={input}>
          <Row>
            <Field label="Name" name="name" required />
            <Field label="Category" name="category" required />
          </Row>
          <Field label="What it does" name="description" />
          <Field label="Endpoint" name="endpoint" type="url" required />
          <Field label="JSON Schema of its arguments" name="schema" rows={3} />
        </ActionForm>
      </Card>
    </>
  );
}

export function Presence(): ReactNode {
  const input = (field: (name: string) => string) =>
    ({ status: field("status"), statusMessage: field("message"), visibleTo: field("to") }) as InputOf<"set_presence">;
  return (
    <Loaded query={useAction("get_presence", {})}>
      {({ status, statusMessage, visibleTo, lastSeen }) => (
        <Card title="Your presence">
          <ActionForm key={lastSeen} action="set_presence" submit="Save" input={input}>
            <Field
              label="Status"
              name="status"
              defaultValue={status}
              options={["online", "away", "busy", "dnd", "offline", "invisible"]}
            />
            <Field label="Message" name="message" defaultValue={statusMessage} />
            <Field
              label="Visible to"
              name="to"
              defaultValue={visibleTo}
              options={["public", "connections", "close", "private"]}
            />
          </ActionForm>
        </Card>
      )}
    </Loaded>
  );
}
