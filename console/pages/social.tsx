import type { ReactNode } from "react";
import {
  ActionButton,
  ActionForm,
  Badge,
  Card,
  definePage,
  Empty,
  Facts,
  Field,
  Loaded,
  Page,
  TabbedViews,
  Table,
  Time,
  useAction,
} from "../kit/index.ts";
import { Connections, Invites } from "./social/connections.tsx";
import { Groups } from "./social/groups.tsx";

function News(): ReactNode {
  const news = useAction("list_social_notifications", {}, { live: ["notifications"] });
  const readAll = (
    <ActionButton action="read_notification" input={{}}>
      Mark all read
    </ActionButton>
  );
  return (
    <Card title="Notifications" actions={readAll}>
      <Table
        rows={news.data?.notifications ?? []}
        rowKey={(row) => row.id}
        empty={<Empty title="Nothing yet" />}
        columns={{
          News: (row) => row.title,
          Detail: (row) => row.body,
          When: (row) => <Time at={row.createdAt} />,
          _Unread: (row) => !row.read && <Badge tone="info">new</Badge>,
        }}
      />
    </Card>
  );
}

function Profile(): ReactNode {
  const query = useAction("get_profile", {}, { live: ["social"] });
  return (
    <Loaded query={query}>
      {(profile) => (
        <Card title="Your profile">
          <Facts of={{ DID: profile.brokerId, WebID: profile.webId }} />
          <ActionForm
            key={JSON.stringify(profile)}
            action="set_profile"
            submit="Save"
            input={(field) => ({
              displayName: field("name"),
              bio: field("bio"),
              visibility: field("visibility") as "public",
              acceptsRequests: field("requests") === "yes",
            })}
          >
            <Field label="Name" name="name" defaultValue={profile.displayName} required />
            <Field label="About you" name="bio" rows={3} defaultValue={profile.bio} />
            <Field
              label="Seen by"
              name="visibility"
              defaultValue={profile.visibility}
              options={["public", "connections", "close", "private"]}
            />
            <Field
              label="Strangers may ask to connect"
              name="requests"
              defaultValue={profile.acceptsRequests ? "yes" : "no"}
              options={["no", "yes"]}
            />
          </ActionForm>
        </Card>
      )}
    </Loaded>
  );
}

const TABS = { Connections, Invites, Groups, Notifications: News, Profile };

function Social(): ReactNode {
  return (
    <Page title="Social" hint="Other people's nodes. A connection can do here only what you give it.">
      <TabbedViews of={TABS} />
    </Page>
  );
}

export default definePage({ title: "Social", order: 71, component: Social });
