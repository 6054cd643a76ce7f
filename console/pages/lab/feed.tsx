import type { ReactNode } from "react";
import { Button, Card, Link, Loaded, Row, Table, Tabs, Time, useAction, useParam } from "../../kit/index.ts";

const TYPES = ["source", "observation", "branch", "evaluation", "decision", "post", "error"] as const;

export function Feed({ branch }: { branch: string }): ReactNode {
  const [[type, setType], [cursor, setCursor]] = [useParam("type"), useParam("cursor")];
  const feed = useAction("get_feed", {
    branch_id: branch || undefined,
    type: TYPES.find((each) => each === type),
    cursor: Number(cursor) || undefined,
  });
  const choose = (tab: string): void => {
    setCursor("");
    setType(tab === "all" ? "" : tab);
  };
  return (
    <Card title="Feed">
      <Tabs tabs={["all", ...TYPES]} value={type} onChange={choose} />
      <Loaded query={feed}>
        {({ entries, next }) => (
          <>
            <Table
              rows={entries}
              rowKey={(row) => String(row.seq)}
              wideOnly={["When", "By"]}
              columns={{
                Event: (row) =>
                  row.branch ? (
                    <Link to="/lab" params={{ branch: row.branch }}>
                      {row.seq}
                    </Link>
                  ) : (
                    row.seq
                  ),
                What: (row) => row.summary,
                By: (row) => row.actor,
                When: (row) => <Time at={row.at} />,
              }}
            />
            <Row>
              {cursor && <Button onClick={() => setCursor("")}>Newest</Button>}
              {next !== undefined && <Button onClick={() => setCursor(String(next))}>Older</Button>}
            </Row>
          </>
        )}
      </Loaded>
    </Card>
  );
}
