import { type ReactNode, useEffect } from "react";
import {
  ActionButton,
  ActionForm,
  Badge,
  Card,
  definePage,
  Field,
  Link,
  Loaded,
  navigate,
  Page,
  Table,
  Text,
  useAction,
  useParam,
} from "../kit/index.ts";
import { Branch } from "./lab/branch.tsx";
import { Feed } from "./lab/feed.tsx";

function Start(): ReactNode {
  return (
    <Card title="New mission">
      <ActionForm
        action="start_lab_mission"
        submit="Start"
        input={(field) => {
          const target = field("target").trim();
          return { ...(target.includes("/") ? { url: target } : { source: target }), mission: field("mission") };
        }}
      >
        <Field label="Site address or source" name="target" placeholder="https://example.org" required />
        <Field label="Mission" name="mission" rows={2} required />
      </ActionForm>
    </Card>
  );
}

function Waiting({ branch }: { branch: string }): ReactNode {
  const all = useAction("get_pending_decisions", {}).data ?? [];
  const pending = all.filter((each) => !branch || each.branch === branch);
  if (pending.length === 0) return null;
  return (
    <Card title="Waiting for you">
      <Table
        rows={pending}
        rowKey={(row) => row.id}
        columns={{
          Request: (row) => `Asks to ${row.title}`,
          Evidence: (row) => row.evidence.length,
          Notes: (row) => row.notes.map(({ by, text }) => `${by}: ${text}`).join("\n"),
          _Review: (row) => (
            <Link to="/inbox" params={{ item: row.id }}>
              Review
            </Link>
          ),
        }}
      />
    </Card>
  );
}

function Branches(): ReactNode {
  const branches = useAction("list_branches", { limit: 200 }).data ?? [];
  if (branches.length === 0) return null;
  return (
    <Card title="Branches">
      <Table
        rows={branches}
        rowKey={(row) => row.id}
        columns={{
          Inquiry: (row) => (
            <Link to="/lab" params={{ branch: row.id }}>
              <Text>{row.title}</Text>
            </Link>
          ),
          Kind: (row) => row.kind,
          Status: (row) => <Badge>{row.status}</Badge>,
        }}
      />
    </Card>
  );
}

/** `/lab#branch=ID` arrives here while the notebook is private. */
function followFragment(): () => void {
  const follow = (): void => {
    if (/^#branch=\w+$/.test(location.hash)) navigate(`/lab?${location.hash.slice(1)}`, { replace: true });
  };
  follow();
  addEventListener("hashchange", follow);
  return () => removeEventListener("hashchange", follow);
}

function Lab(): ReactNode {
  const status = useAction("get_status", {});
  const [branch] = useParam("branch");
  useEffect(followFragment, []);
  return (
    <Loaded query={status}>
      {({ state, usd, usdCap, missions, counts }) => (
        <Page
          title="Lab"
          hint={`${state} · $${usd.toFixed(2)}/$${usdCap.toFixed(2)}`}
          actions={
            missions.length > 0 && (
              <>
                {counts.post && <a href="/blog">Blog</a>}
                <ActionButton action={state === "live" ? "pause_lab" : "resume_lab"} input={{}}>
                  {state === "live" ? "Pause the lab" : "Resume the lab"}
                </ActionButton>
              </>
            )
          }
        >
          <Waiting branch={branch} />
          {branch ? <Branch id={branch} /> : <Branches />}
          {!branch && missions.length > 0 && (
            <Card title="Missions">
              <Table
                rows={missions}
                rowKey={(row) => row.id}
                columns={{
                  Statement: (row) => row.title,
                  Target: (row) => row.url ?? row.source,
                  Status: (row) => <Badge>{row.status}</Badge>,
                  _Recrawl: (row) => (
                    <ActionButton action="set_lab_mission" input={{ id: row.id, to: "recrawl" }}>
                      Recrawl
                    </ActionButton>
                  ),
                }}
              />
            </Card>
          )}
          {!branch && <Start />}
          {missions.length > 0 && <Feed branch={branch} />}
        </Page>
      )}
    </Loaded>
  );
}

export default definePage({ title: "Lab", order: 54, component: Lab });
