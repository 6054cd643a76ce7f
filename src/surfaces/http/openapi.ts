import type { Action } from "../../kernel/action.ts";
import { VERSION } from "../../platform/package.ts";
import type { JsonObject } from "../../protocols/json.ts";

const text = { type: "string" };

function response(description: string, type: string, properties: JsonObject, required: string[]): JsonObject {
  return { description, content: { [type]: { schema: { type: "object", properties, required } } } };
}

const RESPONSES = {
  Done: response("The action ran.", "application/json", { result: {}, traceId: text, replay: { type: "boolean" } }, [
    "result",
    "traceId",
  ]),
  Held: response(
    "The call waits for a person. Repeat it, or call await_approval.",
    "application/json",
    { approvalId: text },
    ["approvalId"],
  ),
  Problem: response(
    "A refusal or failure (RFC 9457).",
    "application/problem+json",
    { code: text, title: text, detail: text, status: { type: "integer" }, traceId: text },
    ["code"],
  ),
};

function operation(action: Action): JsonObject {
  const reference = (name: keyof typeof RESPONSES): JsonObject => ({ $ref: `#/components/responses/${name}` });
  // With its own $id, a schema's local references resolve inside it and not against this document.
  const schema = { $id: `urn:ambit:input:${encodeURIComponent(action.name)}`, ...action.input.jsonSchema() };
  return {
    operationId: action.name,
    description: action.description,
    tags: [action.group],
    "x-effect": action.effect,
    requestBody: { required: true, content: { "application/json": { schema } } },
    responses: { 200: reference("Done"), 202: reference("Held"), default: reference("Problem") },
  };
}

export function openApiDocument(name: string, url: string, actions: readonly Action[]): JsonObject {
  return {
    openapi: "3.1.0",
    info: { title: `Ambit: ${name}`, version: VERSION },
    servers: [{ url }],
    security: [{ bearer: [] }],
    paths: Object.fromEntries(
      actions.map((action) => [`/api/actions/${encodeURIComponent(action.name)}`, { post: operation(action) }]),
    ),
    components: { securitySchemes: { bearer: { type: "http", scheme: "bearer" } }, responses: RESPONSES },
  };
}
