/** Other people's JSON Schemas. This file loads Ajv, so it is imported on first use. */
import { Ajv, type ValidateFunction } from "ajv";
import { Ajv2020 } from "ajv/dist/2020.js";
import type { JsonObject } from "./json.ts";

const OPTIONS = {
  // In binary, 19.99 is not quite a multiple of 0.01.
  multipleOfPrecision: 4,
  // Or else every input would seem to have a `constructor`.
  ownProperties: true,
  strict: false,
  validateFormats: false,
  validateSchema: false,
  meta: false,
  logger: false,
} as const;

/** Gives nothing for a schema that does not compile. Each has its own Ajv, so that two `$id`s cannot clash. */
export function compileSchema({ $schema, $async: _, ...schema }: JsonObject): ValidateFunction | undefined {
  try {
    return new (/draft-0/.test(String($schema)) ? Ajv : Ajv2020)(OPTIONS).compile(schema);
  } catch {
    return undefined;
  }
}
