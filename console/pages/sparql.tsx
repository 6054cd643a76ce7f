import { type ReactNode, useState } from "react";
import { Button, Card, Code, definePage, Empty, Facts, Field, Page, Problem, Table, useCommand } from "../kit/index.ts";

const FIRST_QUERY = `SELECT ?agent ?action (COUNT(*) AS ?calls) {
  ?trace prov:wasAssociatedWith/acg:agentName ?agent ;
         prov:used/acg:affordance/acg:rel ?action .
} GROUP BY ?agent ?action ORDER BY DESC(?calls) LIMIT 50`;
const SHOWN_ROWS = 1000;

type Binding = Record<string, { value: string } | undefined>;

interface Results {
  head?: { vars?: string[] };
  results?: { bindings: Binding[] };
  boolean?: boolean;
  turtle?: string;
}

function Answer({ head, results, boolean, turtle }: Results): ReactNode {
  if (!results) return <Code>{turtle ?? String(boolean)}</Code>;
  const rows = results.bindings.slice(0, SHOWN_ROWS).map((binding, at) => ({ binding, at }));
  const columns = (head?.vars ?? []).map((name) => [
    `?${name}`,
    ({ binding }: { binding: Binding }) => binding[name]?.value,
  ]);
  return (
    <>
      <Facts of={{ Rows: results.bindings.length, Shown: rows.length }} />
      <Table
        rows={rows}
        rowKey={({ at }) => String(at)}
        empty={<Empty title="No rows" />}
        columns={Object.fromEntries(columns)}
      />
    </>
  );
}

function Sparql(): ReactNode {
  const [[query, setQuery], [agent, setAgent], [from, setFrom]] = [useState(FIRST_QUERY), useState(""), useState("")];
  const { data, error, isPending, mutate } = useCommand("sparql_query");
  const run = (): void =>
    mutate({ query, agentDID: agent || undefined, fromTime: from ? new Date(from).toISOString() : undefined });
  return (
    <Page title="SPARQL" hint="Query the log as PROV. The prefixes prov, acg, aat, rdf and xsd are declared.">
      <Card>
        <Field label="Query" rows={8} value={query} onChange={setQuery} />
        <Field label="Only this agent" value={agent} onChange={setAgent} />
        <Field label="Only from" type="datetime-local" value={from} onChange={setFrom} />
        <Button disabled={isPending} onClick={run}>
          Run
        </Button>
      </Card>
      <Problem error={error} />
      {data && <Answer {...(data as Results)} />}
    </Page>
  );
}

export default definePage({ title: "SPARQL", order: 84, component: Sparql });
