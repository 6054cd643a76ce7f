import "./inbox/inbox.css";
import type { ReactNode } from "react";
import {
  ActionButton,
  Badge,
  definePage,
  Empty,
  Loaded,
  Page,
  TabbedViews,
  Table,
  Text,
  Time,
  useAction,
  useParam,
} from "../kit/index.ts";
import { Item } from "./inbox/item.tsx";
import { useKeys } from "./inbox/keys.ts";

const useInbox = () => useAction("list_inbox", {}, { live: ["inbox"] });

function Waiting(): ReactNode {
  const inbox = useInbox();
  const [chosen, choose] = useParam("item");
  const items = inbox.data ?? [];
  const at = Math.max(
    0,
    items.findIndex(({ id }) => id === chosen),
  );
  const current = items[at];
  const move = (by: number): void => choose(items[at + by]?.id ?? chosen);
  useKeys({ j: () => move(1), k: () => move(-1) });
  return (
    <Loaded query={inbox}>
      {() =>
        current ? (
          <div className="inbox">
            <ul aria-label="Waiting">
              {items.map(({ id, agent, action, createdAt }) => (
                <li key={id}>
                  <button type="button" aria-current={id === current.id} onClick={() => choose(id)}>
                    <Text mono>{action}</Text>
                    <span className="muted">
                      <Text>{agent}</Text> · <Time at={createdAt} />
                    </span>
                  </button>
                </li>
              ))}
            </ul>
            <Item key={current.id} item={current} />
          </div>
        ) : (
          <Empty title="Nothing is waiting for you" command={'roles:\n  staff: { ask: ["files__write_*"] }'}>
            Held calls, plans and configuration changes appear here as they happen. To hold a tool's calls, list it
            under a role's <code>ask</code> in ambit.yaml.
          </Empty>
        )
      }
    </Loaded>
  );
}

function Standing(): ReactNode {
  return (
    <Loaded query={useAction("list_standing_approvals", {})}>
      {(rows) => (
        <Table
          rows={rows}
          rowKey={({ id }) => id}
          wideOnly={["Rule", "Given"]}
          empty={
            <Empty title="No standing approvals">
              Approve a held call for its run or always, and you can withdraw that here.
            </Empty>
          }
          columns={{
            Agent: ({ agent }) => agent,
            Action: ({ action }) => <Text mono>{action}</Text>,
            For: ({ run, limits }) =>
              [
                run ? "one run" : "always",
                ...limits.map(
                  (limit) => `${limit.argument} ${"under" in limit ? `under ${limit.under}` : `is ${limit.equals}`}`,
                ),
              ].join(", "),
            Rule: ({ rule }) => <Text mono>{rule}</Text>,
            Given: ({ createdAt }) => <Time at={createdAt} />,
            _Withdraw: ({ id }) => (
              <ActionButton action="revoke_standing_approval" input={{ id }}>
                Withdraw
              </ActionButton>
            ),
          }}
        />
      )}
    </Loaded>
  );
}

function Inbox(): ReactNode {
  const keys = (
    <span className="muted wide-only">
      <kbd>j</kbd> <kbd>k</kbd> move · <kbd>r</kbd> reason
    </span>
  );
  return (
    <Page title="Inbox" actions={keys}>
      <TabbedViews of={{ Waiting, "Standing approvals": Standing }} />
    </Page>
  );
}

function Count(): ReactNode {
  const count = useInbox().data?.length;
  return count ? <Badge tone="warn">{count}</Badge> : null;
}

export default definePage({ title: "Inbox", order: 10, component: Inbox, badge: Count });
