import type { ReactNode } from "react";
import { definePage, Page, Tabs, useParam } from "../kit/index.ts";
import { Reader } from "./knowledge/document.tsx";
import { Drift, Gates } from "./knowledge/readiness.tsx";
import { Issues, MindMaps } from "./knowledge/records.tsx";
import { Search, SourceList } from "./knowledge/sources.tsx";

const VIEWS = { Search, Sources: SourceList, Gates, Drift, Issues, "Mind maps": MindMaps };

function Knowledge(): ReactNode {
  const [tab, setTab] = useParam("tab");
  const View = Object.entries(VIEWS).find(([name]) => name === tab)?.[1] ?? Search;
  return (
    <Page title="Knowledge" hint="What agents can read, and what they must.">
      <Tabs tabs={Object.keys(VIEWS)} value={tab} onChange={setTab} />
      <View />
      <Reader />
    </Page>
  );
}

export default definePage({ title: "Knowledge", order: 40, component: Knowledge });
