import { useMutation } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { Button, call, definePage, Notice, Page, Problem, Row, TabbedViews, useAction } from "../kit/index.ts";
import { Chat } from "./assistant/chat.tsx";
import { Contacts, Presence, Routines, Tools } from "./assistant/records.tsx";

const TABS = { Chat, Routines, Contacts, Tools, Presence };

async function download(): Promise<void> {
  const data = JSON.stringify(await call("export_personal_data", {}), null, 2);
  const href = URL.createObjectURL(new Blob([data], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: "ambit-personal.json" }).click();
  URL.revokeObjectURL(href);
}

function Assistant(): ReactNode {
  const problem = useAction("describe_broker", {}, { live: ["config"] }).data?.assistant.problem;
  const exporting = useMutation({ mutationFn: download });
  return (
    <Page title="Assistant" hint="An ordinary agent that answers you. Its calls pass the same gate as any other's.">
      {problem && <Notice tone="warn">{problem}</Notice>}
      <TabbedViews of={TABS} />
      <Row>
        <Button disabled={exporting.isPending} onClick={() => exporting.mutate()}>
          Export all my data
        </Button>
      </Row>
      <Problem error={exporting.error} />
    </Page>
  );
}

export default definePage({ title: "Assistant", order: 60, component: Assistant });
