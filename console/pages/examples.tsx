import type { ReactNode } from "react";
import { useState } from "react";
import type { JsonObject } from "../../src/protocols/json.ts";
import { Card, definePage, Empty, Field, Json, Loaded, Notice, Page, Table, useAction } from "../kit/index.ts";

interface Affordance {
  id: string;
  actionType: string;
  effects: { description: string }[];
}

function Example({ document }: { document: JsonObject }): ReactNode {
  const verdict = useAction("validate_document", { document }, { live: false });
  const affordances = document.affordances as Affordance[] | undefined;
  return (
    <>
      <Loaded query={verdict}>
        {({ kind, valid, violations }) =>
          valid ? <Notice>A valid {kind}, by the SHACL shapes.</Notice> : <Json value={violations} />
        }
      </Loaded>
      {affordances && (
        <Table
          rows={affordances}
          rowKey={(row) => row.id}
          wideOnly={["Type"]}
          empty={<Empty title="Nothing is offered" />}
          columns={{
            Affordance: (row) => row.id,
            Type: (row) => row.actionType,
            Does: (row) => row.effects[0]?.description,
          }}
        />
      )}
      <Card title="Document">
        <Json value={document} />
      </Card>
    </>
  );
}

function Examples(): ReactNode {
  const examples = useAction("list_examples", {}, { live: false });
  const [chosen, choose] = useState("planner");
  return (
    <Page title="Examples" hint="Context graphs and traces, recorded from a scratch node.">
      <Loaded query={examples}>
        {(all) => (
          <>
            <Field label="Example" options={all.map(({ name }) => name)} value={chosen} onChange={choose} />
            <Example document={all.find(({ name }) => name === chosen)?.document ?? {}} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

export default definePage({ title: "Examples", order: 85, component: Examples });
