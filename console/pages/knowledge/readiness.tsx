import type { ReactNode } from "react";
import { ActionButton, Badge, Card, Empty, Link, Loaded, Stack, Table, useAction } from "../../kit/index.ts";
import { Paths, POLLED } from "./document.tsx";

export function Gates(): ReactNode {
  return (
    <Loaded query={useAction("context_status", {}, POLLED)}>
      {({ gates }) => (
        <Table
          rows={gates}
          rowKey={(gate) => gate.taskType}
          empty={<Empty title="No required reading">Add a task type under gates: in ambit.yaml, then apply it.</Empty>}
          columns={{
            "Task type": (gate) => gate.taskType,
            Requires: (gate) => <Paths of={gate.required} />,
            "Wiki concepts": (gate) => gate.wikiConcepts.join(", "),
            Before: (gate) => gate.before.join(", ") || "Nothing is held back",
            Binds: (gate) => gate.roles.join(", ") || "Every agent",
            State: ({ missingSources }) =>
              missingSources.length > 0 ? (
                <Badge tone="bad">{`missing ${missingSources.join(", ")}`}</Badge>
              ) : (
                <Badge>ok</Badge>
              ),
          }}
        />
      )}
    </Loaded>
  );
}

export function Drift(): ReactNode {
  return (
    <Loaded query={useAction("check_drift", {}, POLLED)}>
      {({ drift, conflicts }) => (
        <Stack>
          <Card title="Wiki pages that lag">
            <Table
              rows={drift}
              rowKey={({ page, cited }) => `${page} ${cited}`}
              empty={<Empty title="Every page is as new as what it cites" />}
              columns={{
                Page: ({ page }) => <Paths of={[page]} />,
                Cites: ({ cited }) => <Paths of={[cited]} />,
                State: ({ reason }) => <Badge tone="warn">{reason}</Badge>,
                _Confirm: ({ page, reason }) =>
                  reason !== "gone" && (
                    <ActionButton action="confirm_pages" input={{ pages: [page] }}>
                      Still right
                    </ActionButton>
                  ),
              }}
            />
          </Card>
          <Card title="Conflicts">
            <Table
              rows={conflicts}
              rowKey={(conflict) => JSON.stringify(conflict)}
              empty={<Empty title="No sources disagree" />}
              columns={{
                About: ({ fact, summary, statements }) =>
                  summary ?? `${fact}: ${statements.map(({ value }) => value).join(" / ")}`,
                Documents: ({ statements }) => <Paths of={statements.map(({ path }) => path)} />,
                Ruling: ({ ruling }) => ruling ?? <Link to="/inbox">Decide</Link>,
              }}
            />
          </Card>
        </Stack>
      )}
    </Loaded>
  );
}
