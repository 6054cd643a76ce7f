import {
  type DetailedError,
  type PolicyJson,
  policySetTextToParts,
  policyToJson,
} from "@cedar-policy/cedar-wasm/nodejs";
import { coreSettings } from "../../kernel/config/core.ts";
import { unknownName } from "../../kernel/config/document.ts";
import type { Validation } from "../../kernel/config/settings.ts";
import { isObject, type JsonObject } from "../../protocols/json.ts";
import { messageOf } from "../../protocols/problem.ts";
import { visible } from "../../protocols/text.ts";
import { scaleNumbers } from "./numbers.ts";
import { ATTRIBUTES } from "./request.ts";

export const LEVELS = ["strict", "advisory", "audit-only"] as const;

export interface Policy {
  /** Its `@id`, or else its file and line. */
  readonly id: string;
  readonly asks: boolean;
  readonly level: (typeof LEVELS)[number];
  readonly message: string | undefined;
  /** The action patterns of its scope. Absent if it can match any action. */
  readonly scope: readonly string[] | undefined;
  /** Every action pattern that it names. */
  readonly patterns: readonly string[];
  /** Every attribute that it reads, such as `context.input.amount`, and not the prefixes of those. */
  readonly reads: readonly string[];
  readonly json: PolicyJson;
}

const ANNOTATIONS = ["id", "ask", "level", "message"];
const ENTITY_TYPES = ["Agent", "Role", "Action", "Node"];

function check(what: string, name: string, valid: readonly string[]): void {
  if (!valid.includes(name)) throw new Error(unknownName(what, name, valid));
}

const children = (node: unknown): unknown[] => (typeof node === "object" && node ? Object.values(node) : []);

function entitiesIn(node: unknown): { type: string; id: string }[] {
  if (isObject(node) && typeof node.type === "string" && typeof node.id === "string")
    return [{ type: node.type, id: node.id }];
  return children(node).flatMap(entitiesIn);
}

function attributeOf(node: unknown): string | undefined {
  if (!isObject(node)) return undefined;
  if (typeof node.Var === "string") return node.Var;
  const access = (node["."] ?? node.has) as JsonObject | undefined;
  const owner = attributeOf(access?.left);
  return owner && [owner, access?.attr].flat().join(".");
}

function attributesIn(node: unknown): string[] {
  const attribute = attributeOf(node);
  return attribute ? [attribute] : children(node).flatMap(attributesIn);
}

function checkAttribute(attribute: string): void {
  const parts = attribute.split(".");
  for (const [depth, part] of parts.entries()) {
    const owner = parts.slice(0, depth).join(".");
    if (Object.hasOwn(ATTRIBUTES, owner)) check(`attribute of ${owner}`, part, ATTRIBUTES[owner] ?? []);
  }
}

/** Gives nothing for the customary rule that permits everything, which changes nothing here. */
function policyOf(json: PolicyJson, place: string, validation: Validation): Policy | undefined {
  const { annotations = {}, conditions, principal, action, resource } = json;
  if (json.effect === "permit") {
    if (conditions.length === 0 && [principal, action, resource].every(({ op }) => op === "All")) return undefined;
    throw new Error("A policy cannot permit: roles grant, and policies restrict. Write forbid (...) unless { ... }.");
  }
  for (const name of Object.keys(annotations)) check("annotation", name, ANNOTATIONS);
  const level = annotations.level ?? "strict";
  check("level", level, LEVELS);
  const { roles, agents } = validation.read(coreSettings);
  const entities = entitiesIn([principal, action, resource, conditions]);
  for (const { type, id } of entities) {
    check("entity type", type, ENTITY_TYPES);
    if (type === "Role") check("role", id, Object.keys(roles));
    if (type === "Agent" && !id.includes(":")) check("agent", id, Object.keys(agents));
  }
  if (principal.op === "is") check("principal type", principal.entity_type, ["Agent"]);
  if (principal.op === "==" && entitiesIn(principal)[0]?.type !== "Agent")
    throw new Error('A principal equals only an Agent. For a role, write principal in Role::"name".');
  if (resource.op !== "All") throw new Error("Leave resource unconstrained. Use context.path or context.input.");
  const scope = action.op === "All" ? undefined : entitiesIn(action).map(({ id }) => id);
  const reads = attributesIn(conditions);
  for (const attribute of reads) checkAttribute(attribute);
  return {
    id: annotations.id || place,
    asks: "ask" in annotations,
    level: level as Policy["level"],
    message: annotations.message || annotations.ask || undefined,
    scope,
    patterns: entities.filter(({ type }) => type === "Action").map(({ id }) => id),
    reads,
    // The scope is matched here, as role patterns are, before Cedar is asked.
    json: { ...json, action: { op: "All" }, conditions: scaleNumbers(conditions) as PolicyJson["conditions"] },
  };
}

const lineAfter = (text: string): number => text.split("\n").length;

function describe({ message, help, sourceLocations }: DetailedError): string {
  const fraction = /unexpected token `\d+`/.test(message) ? "Cedar has no fractions: write x * 10 > 5 for x > 0.5" : "";
  return [message, sourceLocations?.[0]?.label, help, fraction].filter(Boolean).join(". ");
}

const strayCharacter = (character: string): string =>
  `Cedar cannot read the ${visible(character)} here. Text goes in straight double quotes, and a comment starts with //.`;

function parseFile(file: string, text: string, validation: Validation, found: Map<string, Policy>): void {
  // A failed save must not lift the rules in force. A file that starts out empty lifts none.
  if (text.trim() === "" && validation.replaces[file]?.trim())
    validation.problemIn(
      file,
      1,
      "The file is empty, which would lift its rules. If you mean that, take it off policies.",
    );
  const garbled = text.search(/[\0\ufffd]/);
  if (garbled !== -1) {
    validation.problemIn(file, lineAfter(text.slice(0, garbled)), "This is not UTF-8 text. Save it as UTF-8.");
    return;
  }
  const parts = policySetTextToParts(text);
  if (parts.type === "failure") {
    for (const error of parts.errors) {
      const { length } = Buffer.from(text).toString("utf8", 0, error.sourceLocations?.[0]?.start ?? 0);
      const stray = error.message === "invalid token" ? strayCharacter(text.charAt(length)) : undefined;
      validation.problemIn(file, lineAfter(text.slice(0, length)), stray ?? describe(error));
    }
    return;
  }
  if (parts.policy_templates.length > 0) validation.problemIn(file, 1, "Templates (?principal) are not supported.");
  for (const part of new Set(parts.policies)) {
    const line = lineAfter(text.slice(0, Math.max(0, text.indexOf(part))));
    try {
      const parsed = policyToJson(part);
      if (parsed.type === "failure") throw new Error(parsed.errors.map(describe).join(" "));
      const place = `${file}:${line}`;
      const policy = policyOf(parsed.json, found.has(place) ? `${place}.${found.size}` : place, validation);
      if (policy && found.has(policy.id)) throw new Error(`Two policies have the id "${policy.id}".`);
      if (policy) found.set(policy.id, policy);
    } catch (error) {
      validation.problemIn(file, line, messageOf(error));
    }
  }
}

/** Reports every mistake to `validation`, with its line, and gives the policies that have none. */
export function parsePolicies(files: readonly string[], validation: Validation): Policy[] {
  const found = new Map<string, Policy>();
  for (const file of new Set(files)) parseFile(file, validation.files[file] ?? "", validation, found);
  return [...found.values()];
}
