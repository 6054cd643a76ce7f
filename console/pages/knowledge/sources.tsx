import type { ReactNode } from "react";
import { clip } from "../../../src/protocols/text.ts";
import {
  Badges,
  Button,
  Card,
  Columns,
  Empty,
  Field,
  Link,
  Loaded,
  Notice,
  Stack,
  Table,
  Text,
  Time,
  useAction,
  useAgentNames,
  useParam,
} from "../../kit/index.ts";
import { Paths, POLLED } from "./document.tsx";

export function Search(): ReactNode {
  const [[query, setQuery], [agent, setAgent]] = [useParam("q"), useParam("agent")];
  const agents = useAgentNames() ?? [];
  const found = useAction("preview_search", { query, agent: agent || undefined }, { live: false, keep: true });
  return (
    <Stack>
      <Columns>
        <Field label="Search for" type="search" value={query} onChange={setQuery} />
        <Field label="As" value={agent} onChange={setAgent} options={[["", "Yourself"], ...agents]} />
      </Columns>
      <Loaded query={found}>
        {({ results }) => (
          <Table
            rows={results}
            rowKey={(hit) => hit.path}
            empty={
              <Empty title={query ? "Nothing matches" : "Type to search"}>
                Choose an agent to see exactly what it would find.
              </Empty>
            }
            columns={{
              Document: (hit) => <Paths of={[hit.path]} />,
              Heading: (hit) => hit.heading,
              Lines: (hit) => hit.lines.join("–"),
              Passage: (hit) => clip(hit.text.replace(/\s+/g, " "), 240),
            }}
          />
        )}
      </Loaded>
    </Stack>
  );
}

function Documents({ source }: { source: string }): ReactNode {
  const [after, setAfter] = useParam("after");
  const page = useAction("list_sources", { source, after: after || undefined }, { live: false });
  return (
    <Card title={source}>
      <Loaded query={page}>
        {({ documents, next }) => (
          <Stack>
            <Table
              rows={documents}
              rowKey={(card) => card.path}
              empty={<Empty title="No documents" />}
              columns={{
                Document: (card) => <Paths of={[card.path]} />,
                Title: (card) => card.title,
                Changed: (card) => <Time at={card.at} />,
              }}
            />
            {next && <Button onClick={() => setAfter(next)}>Next page</Button>}
          </Stack>
        )}
      </Loaded>
    </Card>
  );
}

export function SourceList(): ReactNode {
  const [source] = useParam("source");
  const listed = useAction("list_sources", { limit: 0 }, POLLED);
  const unreadable = useAction("context_status", {}, POLLED).data?.unreadable ?? [];
  return (
    <Stack>
      <Loaded query={listed}>
        {({ sources }) => (
          <Table
            rows={sources}
            rowKey={(row) => row.name}
            empty={<Empty title="No sources yet">Add a folder under sources: in ambit.yaml, then apply it.</Empty>}
            columns={{
              Source: ({ name }) => (
                <Link to="/knowledge" params={{ tab: "Sources", source: name }}>
                  <Text>{name}</Text>
                </Link>
              ),
              Kind: (row) => row.kind,
              Readers: ({ readers }) => readers && (readers.join(", ") || "No agent"),
              Labels: (row) => <Badges of={row.labels} />,
              Documents: (row) => row.documents,
            }}
          />
        )}
      </Loaded>
      {unreadable.map(({ path, reason }) => (
        <Notice key={path} tone="warn">{`${path}: ${reason}`}</Notice>
      ))}
      {source && <Documents source={source} />}
    </Stack>
  );
}
