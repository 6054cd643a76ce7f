/** Other people's JSON Schemas: checking inputs against them, and showing them so that no client chokes. */
import { isSpecType } from "@modelcontextprotocol/client";
import type { ValidateFunction } from "ajv";
import { type InputSchema, invalidInput } from "../../kernel/action.ts";
import { isObject, type JsonObject, valueAt } from "../../protocols/json.ts";
import { compileSchema } from "../../protocols/json-schema.ts";
import { headerValue } from "../../protocols/mcp.ts";
import type { Definition } from "./connect.ts";

/** Compiled on first use. Where the schema is broken, the server's own checks are the only ones. */
export function upstreamInput(given: unknown): InputSchema<JsonObject> {
  const schema = isObject(given) ? given : { type: "object" };
  let validate: ValidateFunction | undefined | null = null;
  return {
    jsonSchema: () => schema,
    parse(value) {
      if (!isObject(value)) throw invalidInput([{ path: "", message: "expected an object" }]);
      if (validate === null) validate = compileSchema(schema);
      if (!validate || validate(value)) return value;
      throw invalidInput(
        (validate.errors ?? []).map(({ instancePath, message = "is invalid", params }) => ({
          path: instancePath.slice(1).replaceAll("/", "."),
          message: [message, params.additionalProperty, params.allowedValues].filter(Boolean).join(": "),
        })),
      );
    },
  };
}

const HEADER_KEYWORD = "x-mcp-header";
const propertiesOf = (schema: unknown): JsonObject =>
  isObject(schema) && isObject(schema.properties) ? schema.properties : {};

/** SEP-2243: the arguments that a 2026 server wants repeated as headers. */
export function parameterHeaders(schema: unknown, value: unknown): [string, string][] {
  return Object.entries(propertiesOf(schema)).flatMap(([key, property]): [string, string][] => {
    const argument = isObject(value) ? value[key] : undefined;
    const header = isObject(property) ? property[HEADER_KEYWORD] : undefined;
    if (typeof header !== "string" || argument === undefined || argument === null)
      return parameterHeaders(property, argument);
    return /^[\w-]+$/.test(header) ? [[`mcp-param-${header}`, headerValue(String(argument))]] : [];
  });
}

export const wantsHeaders = (schema: unknown): boolean =>
  JSON.stringify(schema ?? null).includes(`"${HEADER_KEYWORD}"`);

/**
 * Model APIs refuse a whole request if one tool has a top-level `anyOf`, `oneOf` or `allOf`, so the alternatives'
 * properties are merged. The gate still validates against the original.
 */
function shownInput(given: unknown): JsonObject {
  const text = JSON.stringify(isObject(given) ? given : {}, (key, value) =>
    key === HEADER_KEYWORD ? undefined : value,
  );
  const { anyOf, oneOf, allOf, ...schema } = JSON.parse(text) as JsonObject;
  const resolved = (branch: unknown): unknown =>
    isObject(branch) && typeof branch.$ref === "string" ? valueAt(schema, branch.$ref.split("/").slice(1)) : branch;
  const branches = [anyOf, oneOf, allOf].flat().filter(isObject).map(resolved);
  const variants = new Map<string, Map<string, unknown>>();
  for (const [name, property] of branches.flatMap((branch) => Object.entries(propertiesOf(branch)))) {
    variants.set(name, (variants.get(name) ?? new Map()).set(JSON.stringify(property), property));
  }
  const merged = [...variants].map(([name, forms]) => [
    name,
    forms.size === 1 ? [...forms.values()][0] : { anyOf: [...forms.values()] },
  ]);
  const properties = Object.entries({ ...Object.fromEntries(merged), ...propertiesOf(schema) });
  return {
    ...schema,
    type: "object",
    properties: Object.fromEntries(properties.map(([name, each]) => [name, isObject(each) ? each : {}])),
  };
}

/** An output schema that some client would refuse is left out. The results are the same without it. */
function shownOutput(schema: unknown): JsonObject | undefined {
  if (!isObject(schema) || (schema.type ?? (schema.properties && "object")) !== "object" || !compileSchema(schema))
    return undefined;
  return { ...schema, type: "object" };
}

/** The fields of a tool that agents are shown. A change to any of them needs a person's approval. */
export function visibleFields({
  name,
  title,
  description,
  inputSchema,
  outputSchema,
  annotations,
}: Definition): Definition {
  return { name, title, description, inputSchema, outputSchema, annotations };
}

export function shownTool(definition: Definition): JsonObject {
  const { name, description, inputSchema, outputSchema } = definition;
  const input = shownInput(inputSchema);
  const plain = { name, description: typeof description === "string" ? description : "" };
  const forms = [
    { ...visibleFields(definition), inputSchema: input, outputSchema: shownOutput(outputSchema) },
    { ...plain, inputSchema: input },
  ];
  return (
    forms.find((form): boolean => isSpecType.Tool(form)) ?? {
      ...plain,
      inputSchema: { type: "object", properties: input.properties },
    }
  );
}
