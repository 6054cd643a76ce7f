/**
 * JSON Schema as SHACL. JSON-LD cannot tell `"a"` from `["a"]`, or null from nothing, so the shapes are over a lifting
 * that can: an object is an `acg:JsonObject` with a `params:` property and an `acg:entry` (`acg:key`, `acg:value`) for
 * each field, an array is an `acg:JsonArray` with an `acg:member` (`acg:value`) for each item, and null is `acg:null`.
 */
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
const shape = (schema: unknown): string => node(constraintsOf(schema));
const at = (path: string, ...constraints: string[]): string =>
  `sh:property [ sh:path ${path} ; ${constraints.join(" ; ")} ]`;

function numeric(schema: JsonObject, names: Readonly<Record<string, string>>): string[] {
  return Object.entries(names).flatMap(([keyword, name]) =>
    typeof schema[keyword] === "number" ? `sh:${name} ${scalar(schema[keyword])}` : [],
  );
}

function objectConstraints({
  properties,
  required,
  additionalProperties: others,
  propertyNames,
}: JsonObject): string[] {
  const declared = isObject(properties) ? properties : {};
  const isDeclared = `sh:in ( ${Object.keys(declared).map(quoted).join(" ")} )`;
  const rest = isObject(others) && Object.keys(others).length > 0;
  return [
    "sh:class acg:JsonObject",
    ...(Array.isArray(required) ? required : []).map((key) => at(`<${propertyIri(String(key))}>`, "sh:minCount 1")),
    ...Object.entries(declared).map(([key, inner]) => at(`<${propertyIri(key)}>`, `sh:node ${shape(inner)}`)),
    ...(others === false ? [at("( acg:entry acg:key )", isDeclared)] : []),
    ...(rest
      ? [
          at(
            "acg:entry",
            `sh:or ( ${node([at("acg:key", isDeclared)])} ${node([at("acg:value", `sh:node ${shape(others)}`)])} )`,
          ),
        ]
      : []),
    ...(propertyNames ? [at("( acg:entry acg:key )", `sh:node ${shape(propertyNames)}`)] : []),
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

const BY_TYPE: Readonly<Record<string, (schema: JsonObject) => string[]>> = {
  object: objectConstraints,
  string: stringConstraints,
  array: (schema) => [
    "sh:class acg:JsonArray",
    at("acg:member", "sh:nodeKind sh:BlankNode", ...numeric(schema, { minItems: "minCount", maxItems: "maxCount" })),
    ...(isObject(schema.items) ? [at("( acg:member acg:value )", `sh:node ${shape(schema.items)}`)] : []),
  ],
  integer: (schema) => ["sh:datatype xsd:integer", ...numeric(schema, BOUNDS)],
  number: (schema) => ["sh:or ( [ sh:datatype xsd:integer ] [ sh:datatype xsd:double ] )", ...numeric(schema, BOUNDS)],
  boolean: () => ["sh:datatype xsd:boolean"],
  null: () => ["sh:in ( acg:null )"],
};

/** A keyword with no counterpart, such as `$ref`, adds no constraint here. The gate still enforces it. */
function constraintsOf(schema: unknown): string[] {
  if (!isObject(schema)) return schema === false ? ["sh:in ( )"] : [];
  const { type, errorMessage } = schema;
  const values = "const" in schema ? [schema.const] : schema.enum;
  return [
    ...(typeof type === "string" && Object.hasOwn(BY_TYPE, type) ? (BY_TYPE[type]?.(schema) ?? []) : []),
    ...(Array.isArray(type) ? [`sh:or ( ${type.map((one) => shape({ ...schema, type: one })).join(" ")} )`] : []),
    ...(Array.isArray(values) ? [`sh:in ( ${values.map(scalar).join(" ")} )`] : []),
    ...("not" in schema ? [`sh:not ${shape(schema.not)}`] : []),
    ...Object.entries(COMBINED).flatMap(([keyword, name]) => {
      const options = schema[keyword];
      return Array.isArray(options) ? `sh:${name} ( ${options.map(shape).join(" ")} )` : [];
    }),
    ...(typeof errorMessage === "string" ? [`sh:message ${quoted(errorMessage)}`] : []),
  ];
}

/** One named shape, in Turtle. It applies to the instances of `targetClass`, if one is given. */
export function shapeFor(iri: string, schema: unknown, targetClass?: string): string {
  const target = targetClass ? [`sh:targetClass ${targetClass}`] : [];
  return `<${iri}> ${["a sh:NodeShape", ...target, ...constraintsOf(schema)].join(" ;\n  ")} .\n`;
}
