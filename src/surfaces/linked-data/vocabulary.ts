/** `/ontology`, `/shacl` and `/hydra`, generated from the agent types and from what the caller is offered. */
import type { Action } from "../../kernel/action.ts";
import type { AgentType } from "../../kernel/identity/agent-types.ts";
import { agentTypeId, expand, PREFIXES, paramsShapeOf } from "../../protocols/acg.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { documentShapes } from "./document-shapes.ts";
import { quoted, shapeFor, TURTLE_PREFIXES } from "./shapes.ts";

export interface Described {
  readonly url: string;
  readonly types: readonly AgentType[];
  readonly actions: readonly Action[];
}

export interface Vocabulary {
  turtle(): string;
  readonly summary: JsonObject;
}

const CLASSES = {
  "acg:ContextGraph": "What one agent may do, for a short time.",
  "acg:Affordance": "One action that a context offers.",
  "aat:AbstractAgentType": "An upper bound on what an agent is offered.",
  "aat:ActionType": "A kind of action, which agent types allow or forbid.",
  "aat:Decision": "One call, as the gate decided it.",
};

const PROPERTIES = {
  "acg:agentDID": "The DID of an agent.",
  "acg:agentName": "The name that the log has for an agent.",
  "acg:agentType": "The id of an agent's type.",
  "acg:affordance": "The action that a call used.",
  "acg:actionType": "The kind of an action.",
  "acg:rel": "The label of an action.",
  "acg:contextId": "The context that a call traversed.",
  "acg:outcomeStatus": "success, failure, partial or pending.",
  "acg:code": "Why a call was refused or failed.",
  "acg:policyEvaluations": "A rule that had a say in a call.",
  "acg:interventionLabel": "The do(...) of a call.",
  "acg:logIndex": "A call's place in the log, for an inclusion proof.",
  "aat:allowsAction": "An action type that an agent type may be granted.",
  "aat:forbidsAction": "An action type that an agent type is never offered.",
};

const iri = (name: string): string => `<${expand("aat:")}${encodeURIComponent(name)}>`;
const turtleOf = (statements: readonly string[]): string => `${TURTLE_PREFIXES}\n${statements.join("\n")}\n`;

export function ontology({ types, actions }: Described): Vocabulary {
  const allowedBy = ({ allowed }: AgentType): readonly string[] => (allowed === "any" ? [] : allowed);
  const actionTypes = [
    ...new Set([
      ...types.flatMap((type) => [...allowedBy(type), ...type.forbidden]),
      ...actions.map(({ actionType }) => actionType),
    ]),
  ];
  const turtle = (): string =>
    turtleOf([
      `<${PREFIXES.acg}> a owl:Ontology .`,
      "aat:Decision rdfs:subClassOf prov:Activity .",
      ...Object.entries(CLASSES).map(([name, comment]) => `${name} a owl:Class ; rdfs:comment ${quoted(comment)} .`),
      ...Object.entries(PROPERTIES).map(
        ([name, comment]) => `${name} a rdf:Property ; rdfs:comment ${quoted(comment)} .`,
      ),
      ...actionTypes.map((name) => `${iri(name)} a aat:ActionType .`),
      ...types.map((type) =>
        [
          `<${expand(agentTypeId(type.name))}> a aat:AbstractAgentType ; rdfs:comment ${quoted(type.description ?? type.name)}`,
          ...allowedBy(type).map((name) => `aat:allowsAction ${iri(name)}`),
          ...type.forbidden.map((name) => `aat:forbidsAction ${iri(name)}`),
        ]
          .join(" ;\n  ")
          .concat(" ."),
      ),
    ]);
  return {
    turtle,
    summary: {
      namespaces: PREFIXES,
      classes: CLASSES,
      properties: PROPERTIES,
      actionTypes,
      agentTypes: types.map(({ name }) => agentTypeId(name)),
    },
  };
}

export function shacl({ types, actions }: Described): Vocabulary {
  return {
    turtle: () =>
      turtleOf([
        ...documentShapes(types),
        ...actions.map(({ name, input }) => shapeFor(paramsShapeOf(name), input.jsonSchema())),
      ]),
    summary: {
      shapes: [
        expand("acg:ContextGraphShape"),
        expand("acg:TraceShape"),
        ...actions.map(({ name }) => paramsShapeOf(name)),
      ],
    },
  };
}

export function hydra({ url, actions }: Described): Vocabulary {
  const operations = actions.map(({ name, description }) => ({
    id: `${url}/api/actions/${encodeURIComponent(name)}`,
    title: name,
    description,
    method: "POST",
    expects: paramsShapeOf(name),
  }));
  const turtle = (): string =>
    turtleOf([
      `<${url}/hydra> a hydra:ApiDocumentation ; hydra:entrypoint <${url}/> .`,
      ...operations.map(
        ({ id, title, description, expects }) =>
          `<${id}> a hydra:Resource ; hydra:operation [ a hydra:Operation ; hydra:method "POST" ; hydra:title ${quoted(title)} ; hydra:description ${quoted(description)} ; hydra:expects <${expects}> ] .`,
      ),
    ]);
  return { turtle, summary: { id: `${url}/hydra`, type: "hydra:ApiDocumentation", entrypoint: `${url}/`, operations } };
}

const LINKS = [
  "login",
  "context",
  "traverse",
  "traces",
  "aat",
  "credentials",
  "sparql",
  "rdf",
  "ontology",
  "shacl",
  "hydra",
  "health",
];

export function entryPoint(url: string): JsonObject {
  const terms = LINKS.map((name) => [name, { "@id": expand(`acg:${name}`), "@type": "@id" }]);
  return {
    "@context": { hydra: PREFIXES.hydra, ...Object.fromEntries(terms) },
    "@id": `${url}/`,
    "@type": "hydra:EntryPoint",
    ...Object.fromEntries(LINKS.map((name) => [name, `${url}/${name}`])),
  };
}
