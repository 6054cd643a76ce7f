/** Checks JSON against shapes with a SHACL engine. The engine is large, so import this file on first use. */
import { DataFactory, Parser, type Quad_Object, Store } from "n3";
import SHACLValidator from "rdf-validate-shacl";
import type { ValidationResult } from "rdf-validate-shacl/src/validation-report.js";
import type { z } from "zod";
import type { AgentType } from "../../kernel/identity/agent-types.ts";
import { agentTypeName, expand, PREFIXES } from "../../protocols/acg.ts";
import { isObject } from "../../protocols/json.ts";
import { type contextGraphSchema, documentShapes } from "./document-shapes.ts";
import { propertyIri, scalar, TURTLE_PREFIXES } from "./shapes.ts";

const { blankNode, literal, namedNode } = DataFactory;
const term = (name: string) => namedNode(expand(name));

export interface Violation {
  readonly path: string;
  readonly message: string;
}

/** A JSON value as a graph, as shapes.ts describes. */
export class Lifted {
  readonly store: Store = new Store();
  /** The JSON path of each object and array, by its node's name. */
  readonly paths = new Map<string, string>();
  readonly root: Quad_Object;

  constructor(value: unknown) {
    this.root = this.#lift(value, "");
  }

  #lift(value: unknown, path: string): Quad_Object {
    if (typeof value === "string") return literal(value.toWellFormed());
    if (typeof value === "boolean") return literal(scalar(value), term("xsd:boolean"));
    if (typeof value === "number")
      return literal(scalar(value), term(Number.isSafeInteger(value) ? "xsd:integer" : "xsd:double"));
    if (typeof value !== "object" || value === null) return term("acg:null");
    const [node, isList] = [blankNode(), Array.isArray(value)];
    this.paths.set(node.value, path);
    this.store.addQuad(node, term("rdf:type"), term(isList ? "acg:JsonArray" : "acg:JsonObject"));
    for (const [key, inner] of Object.entries(value)) {
      const [part, lifted] = [blankNode(), this.#lift(inner, path ? `${path}.${key}` : key)];
      this.store.addQuad(node, term(isList ? "acg:member" : "acg:entry"), part);
      this.store.addQuad(part, term("acg:value"), lifted);
      if (isList) continue;
      this.store.addQuad(part, term("acg:key"), literal(key));
      this.store.addQuad(node, namedNode(propertyIri(key)), lifted);
    }
    return node;
  }
}

/** The innermost results say what is wrong; the outer ones say where. */
function violationsOf(result: ValidationResult, { paths }: Pick<Lifted, "paths">, outer: string): Violation[] {
  const property = result.path?.value.startsWith(PREFIXES.params)
    ? decodeURIComponent(result.path.value.slice(PREFIXES.params.length))
    : "";
  const path = [paths.get(result.focusNode.value) ?? outer, property].filter(Boolean).join(".");
  if (result.detail.length > 0) return result.detail.flatMap((inner) => violationsOf(inner, { paths }, path));
  const component = result.sourceConstraintComponent.value.replace(PREFIXES.sh, "");
  return [
    {
      path,
      message:
        component.startsWith("MinCount") && property
          ? "This is required"
          : (result.message[0]?.value ?? `Fails ${component}`),
    },
  ];
}

/** What shapes cannot say: references resolve, and compositions compose. */
function danglingIn({ affordances, hypergraph, category }: z.output<typeof contextGraphSchema>): Violation[] {
  const { nodes = [], hyperedges = [] } = hypergraph ?? {};
  const { objects = [], morphisms = [], composition = [] } = category ?? {};
  const among = (
    path: string,
    refs: readonly (string | undefined)[],
    known: readonly { id: string }[],
  ): Violation[] => {
    const ids = new Set(known.map(({ id }) => id));
    return refs.flatMap((ref) =>
      ref === undefined || ids.has(ref) ? [] : { path, message: `Nothing here has the id ${ref}` },
    );
  };
  const byId = new Map(morphisms.map((morphism) => [morphism.id, morphism]));
  const composes = (first = "", second = ""): boolean =>
    byId.get(second)?.domain.every((object) => byId.get(first)?.codomain.includes(object)) ?? false;
  return [
    ...among(
      "hypergraph.hyperedges",
      hyperedges.flatMap(({ connects }) => connects),
      nodes,
    ),
    ...among(
      "affordanceRef",
      [...hyperedges, ...morphisms].map(({ affordanceRef }) => affordanceRef),
      affordances,
    ),
    ...among(
      "category.morphisms",
      morphisms.flatMap(({ domain, codomain }) => [...domain, ...codomain]),
      objects,
    ),
    ...composition.flatMap(({ of }, at) =>
      of
        .slice(1)
        .flatMap((step, before) =>
          composes(of[before], step)
            ? []
            : { path: `category.composition.${at}`, message: `${step} cannot follow ${of[before]}` },
        ),
    ),
  ];
}

/** Both spellings of JSON-LD's keywords are found in practice. */
function withPlainKeywords(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withPlainKeywords);
  if (!isObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, inner]) => [key.replace(/^@(id|type)$/, "$1"), withPlainKeywords(inner)]),
  );
}

export interface Verdict {
  readonly kind: "context" | "trace";
  readonly valid: boolean;
  readonly violations: Violation[];
}

/** What another type forbids cannot bind this document, and those shapes took most of the engine's time. */
function validatorFor(type: AgentType | undefined): SHACLValidator {
  const shapes = new Parser().parse(TURTLE_PREFIXES + documentShapes(type ? [type] : []).join(""));
  return new SHACLValidator(new Store(shapes));
}

/** A validator's parsed shapes are used again. Its engine keeps the nested results of earlier documents, so is not. */
function reportOn({ store }: Lifted, validator: SHACLValidator): { results: ValidationResult[] } {
  validator.validationEngine = validator.validationEngine.clone();
  validator.$data = validator.factory.clownface({ dataset: store });
  validator.validationEngine.validateAll(validator.$data);
  return validator.validationEngine.getReport();
}

/** Gives a function that checks context graphs and traces. Whatever is not a trace is held to be a context. */
export function documentValidator(types: Iterable<AgentType>): (document: unknown) => Promise<Verdict> {
  const known = [...types];
  const validators = new Map<AgentType | undefined, SHACLValidator>();
  return async (given) => {
    const document = withPlainKeywords(given);
    const kind =
      isObject(document) && ("wasAssociatedWith" in document || "startedAtTime" in document) ? "trace" : "context";
    const data = new Lifted(document);
    if (data.root.termType !== "BlankNode")
      return { kind, valid: false, violations: [{ path: "", message: "This is not a JSON object" }] };
    data.store.addQuad(data.root, term("rdf:type"), term(kind === "trace" ? "prov:Activity" : "acg:ContextGraph"));
    const named = isObject(document) && typeof document.agentType === "string" && agentTypeName(document.agentType);
    const type = known.find(({ name }) => name === named);
    const validator = validators.get(type) ?? validatorFor(type);
    validators.set(type, validator);
    const { results } = reportOn(data, validator);
    const violations = results.flatMap((result) => violationsOf(result, data, ""));
    if (violations.length === 0 && kind === "context")
      violations.push(...danglingIn(document as z.output<typeof contextGraphSchema>));
    return { kind, valid: violations.length === 0, violations };
  };
}
