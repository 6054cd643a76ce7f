import { type ReactNode, useState } from "react";
import { Badge, Facts, Graph, type GraphNode, type ResultOf, Table, Text, useAction } from "../../kit/index.ts";

export type Agent = ResultOf<"get_agent">;
export type Credential = ResultOf<"list_tokens">[number];

const SHOWN_CREDENTIALS = 6;

/** A node of the graph, and what choosing it shows. */
interface Part extends GraphNode {
  readonly from?: readonly string[];
  readonly actions?: Agent["actions"];
  readonly facts?: Readonly<Record<string, ReactNode>>;
}

const roleOf = (rule: string): string | undefined => /^role:([^:]+):/.exec(rule)?.[1];

function partsOf(agent: Agent, credentials: readonly Credential[], sources: ResultOf<"list_agent_sources">): Part[] {
  const shown = credentials.slice(0, SHOWN_CREDENTIALS);
  const groups = new Map<string, Agent["actions"]>();
  for (const action of agent.actions) {
    const group = action.rule === "helper" ? "Needs no role" : `@${action.group}`;
    groups.set(group, [...(groups.get(group) ?? []), action]);
  }
  const held = (roles: readonly (string | undefined)[]): string[] =>
    [...new Set(roles)].map((role) => (role ? `role:${role}` : "agent"));
  return [
    ...shown.map(
      ({ id, note, parent, taint, audience, folder }): Part => ({
        id: `credential:${id}`,
        label: note ?? id,
        detail: ["credential", ...taint.labels].join(" · "),
        tone: taint.labels.length > 0 ? "warn" : "plain",
        facts: { Id: id, Parent: parent, Labels: taint.labels.join(", "), "Only for": audience, Folder: folder },
      }),
    ),
    {
      id: "agent",
      label: agent.name,
      detail: agent.control ?? agent.type,
      tone: agent.control ? "bad" : "good",
      from: shown.map(({ id }) => `credential:${id}`),
      facts: { DID: agent.did },
      actions: agent.actions,
    },
    ...agent.roles.map(
      (role): Part => ({
        id: `role:${role}`,
        label: role,
        detail: "role",
        from: ["agent"],
        actions: agent.actions.filter(({ rule }) => roleOf(rule) === role),
      }),
    ),
    ...[...groups].map(([group, actions]): Part => {
      const asking = actions.filter(({ decision }) => decision === "ask").length;
      return {
        id: `group:${group}`,
        label: group,
        detail: `${actions.length - asking} allowed${asking ? `, ${asking} held for you` : ""}`,
        tone: asking ? "warn" : "plain",
        from: held(actions.map(({ rule }) => roleOf(rule))),
        actions,
      };
    }),
    ...sources
      .map(
        ({ name, readers, labels }): Part => ({
          id: `source:${name}`,
          label: name,
          detail: ["source", ...labels].join(" · "),
          tone: "info",
          from: held(readers.filter((role) => agent.roles.includes(role))),
          facts: { Source: name, Readers: readers.join(", ") },
        }),
      )
      .filter(({ from }) => from?.length),
  ];
}

/** From an agent's credentials, through its roles, to the sources and actions that they give it. */
export function Reach({ agent, credentials }: { agent: Agent; credentials: readonly Credential[] }): ReactNode {
  const [selected, select] = useState("");
  const sources = useAction("list_agent_sources", { agent: agent.name }, { live: ["config"] }).data ?? [];
  const parts = partsOf(agent, credentials, sources);
  const edges = parts.flatMap(({ id, from = [] }) => from.map((each) => ({ from: each, to: id })));
  const part = parts.find(({ id }) => id === selected);
  return (
    <>
      <Graph
        label="What this agent can reach"
        nodes={parts}
        edges={edges}
        selected={selected}
        onSelect={(id) => select(id === selected ? "" : id)}
      />
      {!part && <p className="muted">Choose a box to see what it grants, and by which rule.</p>}
      {part?.facts && <Facts of={part.facts} />}
      {part?.actions && (
        <Table
          rows={part.actions}
          rowKey={({ name }) => name}
          wideOnly={["Rule"]}
          empty={<p className="muted">It decides none of this agent's actions.</p>}
          columns={{
            Action: ({ name }) => <Text mono>{name}</Text>,
            Decision: ({ decision }) => <Badge>{decision}</Badge>,
            Rule: ({ rule }) => <Text mono>{rule}</Text>,
          }}
        />
      )}
    </>
  );
}
