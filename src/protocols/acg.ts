/** The names and JSON-LD terms of Agent Context Graph. */

const BASE = "https://agentcontextgraph.dev/";

export const PREFIXES = {
  acg: `${BASE}ontology#`,
  aat: `${BASE}aat#`,
  params: `${BASE}shacl/params#`,
  prov: "http://www.w3.org/ns/prov#",
  hydra: "http://www.w3.org/ns/hydra/core#",
  sh: "http://www.w3.org/ns/shacl#",
  rdf: "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
  rdfs: "http://www.w3.org/2000/01/rdf-schema#",
  owl: "http://www.w3.org/2002/07/owl#",
  xsd: "http://www.w3.org/2001/XMLSchema#",
} as const;

/** `aat:EmitPlan` as a whole IRI. Text with no known prefix is given back. */
export function expand(name: string): string {
  const colon = name.indexOf(":");
  const prefix = name.slice(0, colon);
  return Object.hasOwn(PREFIXES, prefix) ? PREFIXES[prefix as keyof typeof PREFIXES] + name.slice(colon + 1) : name;
}

/** `EmitPlan`, whether it was written so, with a prefix or as a whole IRI. */
export const localName = (name: string): string => name.replace(/^(aat:|acg:|https?:[^#]*#)/, "");

export const agentTypeId = (name: string): string => `aat:${name.charAt(0).toUpperCase()}${name.slice(1)}AgentType`;

/** The name that `ambit.yaml` uses for `aat:PlannerAgentType`. */
export const agentTypeName = (id: string): string =>
  localName(id)
    .replace(/AgentType$/, "")
    .toLowerCase();

export const urnOf = (id: string): string => `urn:uuid:${id}`;
export const idOf = (urn: string): string => urn.replace(/^urn:(uuid|ambit:pending):/, "");

/** A term's property, and what its values are if not plain literals. */
export type Term = string | { readonly "@id": string; readonly "@type": "@id" | "@json" | "xsd:dateTime" };

const time = (id: string): Term => ({ "@id": id, "@type": "xsd:dateTime" });
const link = (id: string): Term => ({ "@id": id, "@type": "@id" });
const json = (id: string): Term => ({ "@id": id, "@type": "@json" });

/** Any other key is the `acg:` property of the same name. */
const TRACE_TERMS: Readonly<Record<string, Term>> = {
  wasAssociatedWith: "prov:wasAssociatedWith",
  used: "prov:used",
  generated: "prov:generated",
  wasInformedBy: link("prov:wasInformedBy"),
  startedAtTime: time("prov:startedAtTime"),
  endedAtTime: time("prov:endedAtTime"),
  contextSnapshot: "@nest",
  outcome: "@nest",
  status: "acg:outcomeStatus",
  parameters: json("acg:parameters"),
  predictedOutcomes: json("acg:predictedOutcomes"),
  interventions: json("acg:interventions"),
};

/** What the ids of affordances are relative to. */
const AFFORDANCE_BASE = `${BASE}affordances/`;

/** The schemas ask for a W3C address first. Every term is defined inline, so nothing needs to be fetched from it. */
function contextWith(
  prefixes: readonly (keyof typeof PREFIXES)[],
  terms: Readonly<Record<string, Term>>,
): readonly unknown[] {
  const declared = Object.fromEntries(prefixes.map((prefix) => [prefix, PREFIXES[prefix]]));
  const keywords = { "@base": AFFORDANCE_BASE, "@vocab": PREFIXES.acg, id: "@id", type: "@type" };
  return ["https://www.w3.org/ns/prov#", { ...keywords, ...declared, ...terms }];
}

export const TRACE_CONTEXT = contextWith(["acg", "aat", "prov", "xsd"], TRACE_TERMS);

export const GRAPH_CONTEXT = contextWith(["acg", "aat", "hydra", "xsd"], {
  timestamp: time("acg:timestamp"),
  expiresAt: time("acg:expiresAt"),
  schema: json("acg:schema"),
  shaclRef: link("acg:shaclRef"),
  href: link("acg:href"),
});

export const paramsShapeOf = (action: string): string => `${PREFIXES.params}${encodeURIComponent(action)}ParamsShape`;

export const DEFAULT_FEDERATION_HOPS = 2;
