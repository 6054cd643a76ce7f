import { type ReactNode, useState } from "react";
import type { EntryOutcome } from "../../src/kernel/log/entry.ts";
import {
  Badge,
  Button,
  definePage,
  Empty,
  Field,
  Loaded,
  Page,
  Row,
  Table,
  Text,
  Time,
  useAction,
  useAgentNames,
  useParam,
} from "../kit/index.ts";
import { Trace } from "./activity/trace.tsx";

const PAGE = 100;
const OUTCOMES: readonly EntryOutcome[] = ["succeeded", "denied", "pending", "failed", "unknown", "started"];

/** Pages are found by index, not by offset, so the oldest costs no more than the newest. */
function Timeline({
  filter,
  onSelect,
}: {
  filter: { agent?: string; action?: string; outcome?: EntryOutcome };
  onSelect(id: string): void;
}): ReactNode {
  const [bounds, setBounds] = useState<number[]>([]);
  const before = bounds.at(-1);
  const input = { ...filter, endedOnly: filter.outcome !== "started", before, limit: PAGE };
  const entries = useAction("list_log", input, { live: before === undefined && ["log"], keep: true });
  const ids = entries.data?.map(({ id }) => id) ?? [];
  const subjects = useAction("list_subjects", { ids }, { live: false, keep: true, enabled: ids.length > 0 }).data;
  const oldest = entries.data?.[PAGE - 1];
  const empty = Object.values(filter).some(Boolean) ? (
    <Empty title="No entries match">Names must be exact.</Empty>
  ) : (
    <Empty title="Nothing has happened yet" command="ambit connect claude --agent NAME" />
  );
  return (
    <>
      <Loaded query={entries}>
        {(rows) => (
          <Table
            rows={rows}
            rowKey={({ index }) => index}
            onSelect={({ id }) => onSelect(id)}
            wideOnly={["About", "Decided by", "Via", "Took"]}
            empty={empty}
            columns={{
              Time: ({ at }) => <Time exact at={at} />,
              Agent: ({ agent }) => agent,
              Action: ({ action }) => <Text mono>{action}</Text>,
              Outcome: ({ outcome }) => <Badge>{outcome}</Badge>,
              About: ({ id }) => (
                <div className="one-line">
                  <Text mono>{subjects?.[id.slice(0, 36)]}</Text>
                </div>
              ),
              "Decided by": ({ rule, code }) => (
                <div className="muted one-line">
                  <Text mono>{rule ?? code}</Text>
                </div>
              ),
              Via: ({ via }) => via,
              Took: ({ ms }) =>
                ms !== undefined && (ms < 1000 ? `${Math.round(ms)}\u00a0ms` : `${(ms / 1000).toFixed(1)}\u00a0s`),
            }}
          />
        )}
      </Loaded>
      {(oldest || before !== undefined) && (
        <Row>
          <Button disabled={before === undefined} onClick={() => setBounds(bounds.slice(0, -1))}>
            Newer
          </Button>
          <Button
            disabled={!oldest || entries.isPlaceholderData}
            onClick={() => oldest && setBounds([...bounds, oldest.index])}
          >
            Older
          </Button>
        </Row>
      )}
    </>
  );
}

function Activity(): ReactNode {
  const [[agent, setAgent], [action, setAction]] = [useParam("agent"), useParam("action")];
  const [[outcome, setOutcome], [call, setCall]] = [useParam("outcome"), useParam("call")];
  const agents = useAgentNames() ?? [];
  const example = agents.includes(agent) ? agent : (agents[0] ?? "");
  const offered = useAction("get_agent", { agent: example }, { live: ["config"], enabled: example !== "" }).data;
  const filter = {
    agent: agent.trim() || undefined,
    action: action.trim() || undefined,
    outcome: OUTCOMES.find((each) => each === outcome),
  };
  const filters = (
    <>
      <Field label="Agent" placeholder="Any" suggestions={[...agents, "operator"]} value={agent} onChange={setAgent} />
      <Field
        label="Action"
        placeholder="Any"
        suggestions={offered?.actions.map(({ name }) => name) ?? []}
        value={action}
        onChange={setAction}
      />
      <Field label="Outcome" options={[["", "Any"], ...OUTCOMES]} value={outcome} onChange={setOutcome} />
    </>
  );
  return (
    <Page
      title="Activity"
      hint="Every call, newest first. Open one for its arguments, lineage and proof."
      actions={filters}
    >
      <Timeline key={JSON.stringify(filter)} filter={filter} onSelect={setCall} />
      {call && <Trace id={call} onSelect={setCall} onClose={() => setCall("")} />}
    </Page>
  );
}

export default definePage({ title: "Activity", order: 20, component: Activity });
