import type { ReactNode } from "react";
import { definePage, Page, TabbedViews } from "../kit/index.ts";
import { Reader } from "./knowledge/document.tsx";
import { Drift, Gates } from "./knowledge/readiness.tsx";
import { Issues, MindMaps } from "./knowledge/records.tsx";
import { Search, SourceList } from "./knowledge/sources.tsx";

const VIEWS = { Search, Sources: SourceList, Gates, Drift, Issues, "Mind maps": MindMaps };

function Knowledge(): ReactNode {
  return (
    <Page title="Knowledge" hint="What agents can read, and what they must.">
      <TabbedViews of={VIEWS} />
      <Reader />
    </Page>
  );
}

export default definePage({ title: "Knowledge", order: 40, component: Knowledge });
