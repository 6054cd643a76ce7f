import { type ReactNode, useState } from "react";
import {
  ActionButton,
  ActionForm,
  Badges,
  Button,
  Card,
  Dialog,
  definePage,
  Empty,
  Facts,
  Field,
  Link,
  Loaded,
  listIn,
  Page,
  type ResultOf,
  Row,
  Table,
  Time,
  useAction,
  useParam,
} from "../kit/index.ts";

type Memory = ResultOf<"remember">;
type Kind = Memory["type"];

const TYPES: readonly Kind[] = ["semantic", "episodic", "procedural", "preference"];
const PAGE = 50;

function MemoryFields({ of, sharedWith }: { of?: Memory; sharedWith: readonly string[] }): ReactNode {
  return (
    <>
      <Field label="Memory" name="content" rows={3} required defaultValue={of?.content} />
      <Row>
        <Field label="Kind" name="type" options={TYPES} defaultValue={of?.type} />
        <Field label="Importance, 0 to 1" name="importance" required defaultValue={String(of?.importance ?? 0.5)} />
        <Field
          label="Shared with"
          name="sharedWith"
          placeholder="agent:NAME, role:NAME"
          defaultValue={sharedWith.join(", ")}
        />
      </Row>
    </>
  );
}

const valuesOf = (field: (name: string) => string) => ({
  content: field("content"),
  type: field("type") as Kind,
  importance: Number(field("importance")),
  sharedWith: listIn(field("sharedWith")),
});

function Detail({ id, onClose }: { id: string; onClose(): void }): ReactNode {
  const found = useAction("recall", { id }, { live: false });
  return (
    <Dialog title="A memory" side onClose={onClose}>
      <Loaded query={found}>
        {({ memories: [memory] }) =>
          memory && (
            <>
              <Facts
                of={{
                  Owner: memory.owner,
                  "Written by": (
                    <Link to="/activity" params={{ call: memory.provenance.traceId }}>
                      {memory.provenance.by}
                    </Link>
                  ),
                  Tags: memory.tags.join(", "),
                  Labels: memory.taint.labels.join(", "),
                  "Readers need": memory.taint.readers.map((roles) => roles.join(" or ")).join(", and "),
                }}
              />
              <ActionForm
                key={memory.version}
                action="correct_memory"
                submit="Correct"
                input={(field) => ({ id, ...valuesOf(field) })}
                onDone={onClose}
              >
                <MemoryFields of={memory} sharedWith={memory.sharedWith} />
              </ActionForm>
              <Table
                rows={memory.history ?? []}
                rowKey={(row) => row.version}
                empty={<p className="muted">It has no earlier versions.</p>}
                columns={{ "Earlier version": (row) => row.content, Written: (row) => <Time at={row.updatedAt} /> }}
              />
              <Row>
                <ActionButton
                  action="forget"
                  input={{ id }}
                  tone="danger"
                  onDone={onClose}
                  confirm="Forget it? Its history and the node's copies go too, for good."
                >
                  Forget
                </ActionButton>
              </Row>
            </>
          )
        }
      </Loaded>
    </Dialog>
  );
}

function Memories(): ReactNode {
  const [[query, setQuery], [type, setType], [offset, setOffset]] = [useState(""), useState(""), useState(0)];
  const [selected, select] = useParam("id");
  const list = useAction(
    "list_memories",
    { query, type: (type as Kind) || undefined, offset, limit: PAGE },
    { keep: true },
  );
  const agent = useAction("describe_broker", {}, { live: ["config"] }).data?.assistant.agent;
  const filter = (set: (value: string) => void) => (value: string) => {
    set(value);
    setOffset(0);
  };
  return (
    <Page
      title="Memory"
      hint="What agents remember between conversations. Each recalls only its own, and what is shared with it."
    >
      <Row>
        <Field label="Search" type="search" value={query} onChange={filter(setQuery)} />
        <Field label="Show" options={[["", "every kind"], ...TYPES]} value={type} onChange={filter(setType)} />
      </Row>
      <Loaded query={list}>
        {({ memories, total }) => (
          <>
            <Table
              rows={memories}
              rowKey={(row) => row.id}
              onSelect={(row) => select(row.id)}
              wideOnly={["Kind", "Importance", "Changed"]}
              empty={
                <Empty title="No memories" command="ambit memory import FILE --agent AGENT">
                  An agent stores them once its role allows @memory.
                </Empty>
              }
              columns={{
                Memory: (row) => row.content,
                Owner: (row) => row.owner,
                Kind: (row) => row.type,
                Importance: (row) => row.importance,
                Labels: (row) => <Badges of={row.taint.labels} />,
                Changed: (row) => <Time at={row.updatedAt} />,
              }}
            />
            {(total > PAGE || offset > 0) && (
              <Row>
                <Button disabled={offset === 0} onClick={() => setOffset(offset - PAGE)}>
                  Previous
                </Button>
                <Button disabled={offset + PAGE >= total} onClick={() => setOffset(offset + PAGE)}>
                  Next
                </Button>
                <span className="muted">{total.toLocaleString()} in all</span>
              </Row>
            )}
          </>
        )}
      </Loaded>
      <Card title="Add a memory">
        <ActionForm action="remember" submit="Remember" input={valuesOf}>
          <MemoryFields sharedWith={agent ? [`agent:${agent}`] : []} />
        </ActionForm>
      </Card>
      {selected && <Detail id={selected} onClose={() => select("")} />}
    </Page>
  );
}

export default definePage({ title: "Memory", order: 61, component: Memories });
