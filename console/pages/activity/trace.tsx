import type { ReactNode } from "react";
import type { Entry } from "../../../src/kernel/log/entry.ts";
import { Badge, Code, Dialog, Facts, Json, Loaded, Table, Text, Time, useAction } from "../../kit/index.ts";

function Lineage({
  id,
  entries,
  onSelect,
}: {
  id: string;
  entries: readonly Entry[];
  onSelect(id: string): void;
}): ReactNode {
  const { ancestors = [], children = [] } = useAction("get_lineage", { id }, { live: false }).data ?? {};
  const rows = Object.entries({ "Led to it": ancestors, "This call": entries, "Caused by it": children }).flatMap(
    ([relation, list]) => list.map((entry) => ({ ...entry, relation })),
  );
  return (
    <Table
      rows={rows}
      rowKey={({ index }) => index}
      onSelect={(entry) => onSelect(entry.id)}
      wideOnly={["Time"]}
      columns={{
        Relation: ({ relation }) => relation,
        Time: ({ at }) => <Time exact at={at} />,
        Action: ({ action }) => <Text mono>{action}</Text>,
        Outcome: ({ outcome }) => <Badge>{outcome}</Badge>,
      }}
    />
  );
}

function Proof({ index }: { index: number }): ReactNode {
  return (
    <Loaded query={useAction("prove_inclusion", { index }, { live: false })}>
      {(proof) => (
        <>
          <p>
            Entry {index.toLocaleString()} leads by {proof.proof.length} hashes to a signed checkpoint of{" "}
            {proof.checkpoint.size.toLocaleString()} entries. To check the log yourself, run{" "}
            <code>ambit log verify</code>.
          </p>
          <Code>{proof.checkpoint.note}</Code>
          <details>
            <summary className="muted">Inclusion proof (RFC 9162)</summary>
            <Json value={proof} />
          </details>
        </>
      )}
    </Loaded>
  );
}

function Kept({ title, value }: { title: string; value: unknown }): ReactNode {
  return (
    <>
      <h3>{title}</h3>
      {value === undefined ? <p className="muted">None is kept.</p> : <Json value={value} />}
    </>
  );
}

/** One call: what was decided and why, what went in and came out, and where it stands in the log. */
export function Trace({
  id,
  onSelect,
  onClose,
}: {
  id: string;
  onSelect(id: string): void;
  onClose(): void;
}): ReactNode {
  const trace = useAction("get_trace", { id }, { live: ["log"] });
  const last = trace.data?.entries.at(-1);
  return (
    <Dialog side title={last?.action ?? "Call"} onClose={onClose}>
      <Loaded query={trace}>
        {({ entries, input, result }) =>
          last && (
            <>
              <Facts
                of={{
                  Outcome: <Badge>{last.outcome}</Badge>,
                  Code: last.code,
                  Decision: [last.decision, last.rule].filter(Boolean).join(", by "),
                  Approval: last.approval,
                  Caller: `${last.agent} (${last.kind})`,
                  Run: last.credential,
                  Labels: last.labels?.join(", "),
                  Cost: Object.entries(last.cost ?? {})
                    .map(([meter, amount]) => `${meter}: ${amount}`)
                    .join(", "),
                  Configuration: `version ${last.config}`,
                  Detail: last.detail && <Text mono>{JSON.stringify(last.detail)}</Text>,
                  Trace: <Text mono>{last.id}</Text>,
                }}
              />
              <Kept title="Input" value={input} />
              <Kept title="Result" value={result} />
              <h3>Lineage</h3>
              <Lineage id={last.id} entries={entries} onSelect={onSelect} />
              <h3>Proof</h3>
              <Proof index={last.index} />
            </>
          )
        }
      </Loaded>
    </Dialog>
  );
}
