import { type ReactNode, useState } from "react";
import { ActionButton, ActionForm, Card, Empty, Field, Loaded, Table, useAction } from "../../kit/index.ts";
import { isLive } from "./connections.tsx";

export function Groups(): ReactNode {
  const [chosen, choose] = useState("");
  const host = chosen || undefined;
  const own = useAction("get_profile", {}, { live: false }).data?.brokerId ?? "";
  const connections = useAction("list_connections", {}, { live: ["social"] }).data?.connections.filter(isLive) ?? [];
  const query = useAction("list_groups", { host }, { live: ["social", "notifications"] });
  const people = connections.map(({ brokerId, name }) => [brokerId, name] as const);
  const names = new Map([...people, [own, "You"]]);
  return (
    <>
      <Field label="Groups on" value={chosen} onChange={choose} options={[["", "This node"], ...people]} />
      <Loaded query={query}>
        {({ groups }) =>
          groups.length === 0 ? (
            <Empty title="No groups" />
          ) : (
            groups.map(({ id: groupId, name, role, members, memberCount }) => (
              <Card
                key={groupId}
                title={name}
                hint={`Members: ${memberCount}. Your role: ${role}.`}
                actions={
                  host ? (
                    <ActionButton
                      action="set_group_member"
                      input={{ host, groupId, brokerId: own, role: role === "none" ? "member" : "none" }}
                    >
                      {role === "none" ? "Join" : "Leave"}
                    </ActionButton>
                  ) : (
                    <ActionButton action="delete_group" input={{ groupId }} tone="danger" confirm="Delete this group?">
                      Delete
                    </ActionButton>
                  )
                }
              >
                {members.length > 0 && (
                  <Table
                    rows={members}
                    rowKey={(row) => row.brokerId}
                    columns={{ Member: ({ brokerId }) => names.get(brokerId) ?? brokerId, Role: (row) => row.role }}
                  />
                )}
                {["moderator", "admin", "owner"].includes(role) && people.length > 0 && (
                  <ActionForm
                    action="set_group_member"
                    submit="Set role"
                    input={(field) => ({ host, groupId, brokerId: field("who"), role: field("role") as "member" })}
                  >
                    <Field label="Connection" name="who" options={people} />
                    <Field label="Role" name="role" options={["member", "guest", "moderator", "admin", "none"]} />
                  </ActionForm>
                )}
              </Card>
            ))
          )
        }
      </Loaded>
      {!host && (
        <Card title="New group">
          <ActionForm
            action="create_group"
            submit="Create group"
            input={(field) => ({ name: field("name"), isPublic: field("open") === "yes" })}
          >
            <Field label="Name" name="name" required />
            <Field label="Any connection may join" name="open" options={["no", "yes"]} />
          </ActionForm>
        </Card>
      )}
    </>
  );
}
