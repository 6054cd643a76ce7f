/**
 * JSON Schema as SHACL. JSON-LD cannot tell `"a"` from `["a"]`, or null from nothing, so the shapes are over a lifting
 * that can: an object is an `acg:JsonObject` with a `params:` property and an `acg:entry` (`acg:key`, `acg:value`) for
 * each field, an array is an `acg:JsonArray` with an `acg:member` (`acg:value`) for each item, and null is `acg:null`.
 */
import { unescape as decoded } from "node:querystring";
import { PREFIXES } from "../../protocols/acg.ts";
import { isObject, type JsonObject } from "../../protocols/json.ts";

export const TURTLE_PREFIXES = Object.entries(PREFIXES)
  .map(([prefix, iri]) => `@prefix ${prefix}: <${iri}> .\n`)
  .join("");

export const quoted = (text: string): string => JSON.stringify(text.toWellFormed());
export const propertyIri = (key: string): string => PREFIXES.params + encodeURIComponent(key.toWellFormed());

/** A JSON value other than an object or array, in Turtle. */
export function scalar(value: unknown): string {
  if (typeof value === "string") return quoted(value);
  if (typeof value === "number") return Number.isSafeInteger(value) ? String(value) : value.toExponential();
  return typeof value === "boolean" ? String(value) : "acg:null";
}

const URI = "^[A-Za-z][A-Za-z0-9+.-]*:[^\\s{}<>]*$";
const BOUNDS = {
  minimum: "minInclusive",
  maximum: "maxInclusive",
  exclusiveMinimum: "minExclusive",
  exclusiveMaximum: "maxExclusive",
};
const COMBINED = { anyOf: "or", oneOf: "xone", allOf: "and" };

const node = (constraints: readonly string[]): string => `[ a sh:NodeShape ; ${constraints.join(" ; ")} ]`;
/** Gives the name of the shape that a `$ref` stands for, or nothing if it points outside its document. */
type Refer = (ref: string) => string | undefined;

const shape = (schema: unknown, refer: Refer): string => node(constraintsOf(schema, refer));
const at = (path: string, ...constraints: string[]): string =>
  `sh:property [ sh:path ${path} ; ${constraints.join(" ; ")} ]`;

function numeric(schema: JsonObject, names: Readonly<Record<string, string>>): string[] {
  return Object.entries(names).flatMap(([keyword, name]) =>
    typeof schema[keyword] === "number" ? `sh:${name} ${scalar(schema[keyword])}` : [],
  );
}

function objectConstraints(schema: JsonObject, refer: Refer): string[] {
  const { properties, required, additionalProperties: others, propertyNames, patternProperties } = schema;
  const patterned = Object.entries(isObject(patternProperties) ? patternProperties : {});
  const keyIs = (constraint: string): string => node([at("acg:key", constraint)]);
  const valueIs = (inner: unknown): string => node([at("acg:value", `sh:node ${shape(inner, refer)}`)]);
  const entryIs = (...options: string[]): string => at("acg:entry", `sh:or ( ${options.join(" ")} )`);
  const declared = isObject(properties) ? properties : {};
  const isDeclared = `sh:in ( ${Object.keys(declared).map(quoted).join(" ")} )`;
  const closed = others === false && patterned.length === 0;
  const rest = !closed && (others === false || (isObject(others) && Object.keys(others).length > 0));
  const matches = (pattern: string): string => keyIs(`sh:pattern ${quoted(pattern)}`);
  const counts = numeric(schema, { minProperties: "minCount", maxProperties: "maxCount" });
  return [
    "sh:class acg:JsonObject",
    ...(Array.isArray(required) ? required : []).map((key) => at(`<${propertyIri(String(key))}>`, "sh:minCount 1")),
    ...Object.entries(declared).map(([key, inner]) => at(`<${propertyIri(key)}>`, `sh:node ${shape(inner, refer)}`)),
    ...(closed ? [at("( acg:entry acg:key )", isDeclared)] : []),
    ...(rest ? [entryIs(keyIs(isDeclared), ...patterned.map(([pattern]) => matches(pattern)), valueIs(others))] : []),
    ...patterned.map(([pattern, inner]) => entryIs(node([`sh:not ${matches(pattern)}`]), valueIs(inner))),
    ...(counts.length > 0 ? [at("acg:entry", ...counts)] : []),
    ...(propertyNames ? [at("( acg:entry acg:key )", `sh:node ${shape(propertyNames, refer)}`)] : []),
  ];
}

function stringConstraints(schema: JsonObject): string[] {
  const pattern = schema.pattern ?? (schema.format === "uri" ? URI : undefined);
  return [
    "sh:datatype xsd:string",
    ...numeric(schema, { minLength: "minLength", maxLength: "maxLength" }),
    ...(typeof pattern === "string"
      ? [`sh:pattern ${quoted(pattern)}`, ...(pattern.includes("\\p{") ? ['sh:flags "u"'] : [])]
      : []),
    ...(typeof pattern === "string" && schema.format ? [`sh:message ${quoted(`Not a ${schema.format}`)}`] : []),
  ];
}

const BY_TYPE: Readonly<Record<string, (schema: JsonObject, refer: Refer) => string[]>> = {
  object: objectConstraints,
  string: stringConstraints,
  array: (schema, refer) => [
    "sh:class acg:JsonArray",
    at("acg:member", "sh:nodeKind sh:BlankNode", ...numeric(schema, { minItems: "minCount", maxItems: "maxCount" })),
    ...(isObject(schema.items) && !schema.prefixItems
      ? [at("( acg:member acg:value )", `sh:node ${shape(schema.items, refer)}`)]
      : []),
  ],
  integer: (schema) => ["sh:datatype xsd:integer", ...numeric(schema, BOUNDS)],
  number: (schema) => ["sh:or ( [ sh:datatype xsd:integer ] [ sh:datatype xsd:double ] )", ...numeric(schema, BOUNDS)],
  boolean: () => ["sh:datatype xsd:boolean"],
  null: () => ["sh:in ( acg:null )"],
};

/** In a schema with no `type`, these bind only a value of their own type. */
const KEYWORDS = {
  object: "properties required additionalProperties patternProperties propertyNames minProperties maxProperties",
  string: "pattern minLength maxLength",
  array: "items minItems maxItems",
  number: Object.keys(BOUNDS).join(" "),
};

function conditionalConstraints(schema: JsonObject, refer: Refer): string[] {
  const implies = (given: unknown, then: unknown): string =>
    `sh:node ${node([`sh:or ( ${shape({ not: given }, refer)} ${shape(then, refer)} )`])}`;
  const untyped = Object.entries(schema.type === undefined ? KEYWORDS : {}).flatMap(([type, keywords]) => {
    const own = Object.entries(schema).filter(([keyword]) => keywords.split(" ").includes(keyword));
    return own.length > 0 ? implies({ type }, { ...Object.fromEntries(own), type }) : [];
  });
  return "if" in schema
    ? [...untyped, implies(schema.if, schema.then), implies({ not: schema.if }, schema.else)]
    : untyped;
}

/** A keyword with no counterpart, such as `multipleOf`, adds no constraint here. The gate still enforces it. */
function constraintsOf(schema: unknown, refer: Refer): string[] {
  if (!isObject(schema)) return schema === false ? ["sh:in ( )"] : [];
  const { type, errorMessage } = schema;
  const values = "const" in schema ? [schema.const] : schema.enum;
  const referred = typeof schema.$ref === "string" && refer(schema.$ref);
  return [
    ...(referred ? [`sh:node <${referred}>`] : []),
    ...conditionalConstraints(schema, refer),
    ...(typeof type === "string" && Object.hasOwn(BY_TYPE, type) ? (BY_TYPE[type]?.(schema, refer) ?? []) : []),
    ...(Array.isArray(type)
      ? [`sh:or ( ${type.map((one) => shape({ ...schema, type: one }, refer)).join(" ")} )`]
      : []),
    ...(Array.isArray(values) ? [`sh:in ( ${values.map(scalar).join(" ")} )`] : []),
    ...("not" in schema ? [`sh:not ${shape(schema.not, refer)}`] : []),
    ...Object.entries(COMBINED).flatMap(([keyword, name]) => {
      const options = schema[keyword];
      return Array.isArray(options) ? `sh:${name} ( ${options.map((each) => shape(each, refer)).join(" ")} )` : [];
    }),
    ...(typeof errorMessage === "string" ? [`sh:message ${quoted(errorMessage)}`] : []),
  ];
}

/** The part of a schema that a `$ref` within it names. */
function pointedAt(root: unknown, ref: string): unknown {
  if (!/^#(\/|$)/.test(ref)) return undefined;
  const keys = decoded(ref)
    .split("/")
    .slice(1)
    .map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
  return keys.reduce((outer, key) => Object.getOwnPropertyDescriptor(outer ?? {}, key)?.value, root);
}

/** One named shape and those that it refers to, in Turtle. It applies to the instances of `targetClass`, if one is given. */
export function shapeFor(iri: string, schema: unknown, targetClass?: string): string {
  const names = new Map([[schema, iri]]);
  const refer: Refer = (ref) => {
    const part = pointedAt(schema, ref);
    if (part !== undefined && !names.has(part)) names.set(part, `${iri}.${names.size}`);
    return names.get(part);
  };
  let turtle = "";
  // The map grows as references are met, and the loop goes on through what is added.
  for (const [part, name] of names) {
    const target = targetClass && name === iri ? [`sh:targetClass ${targetClass}`] : [];
    turtle += `<${name}> ${["a sh:NodeShape", ...target, ...constraintsOf(part, refer)].join(" ;\n  ")} .\n`;
  }
  return turtle;
}
