/**
 * Cedar has only whole numbers. So that `context.input.amount > 100` means what it says for 100.5, every number in a
 * policy and in a request is multiplied by `SCALE`.
 */
import type { CedarValueJson } from "@cedar-policy/cedar-wasm/nodejs";
import { isObject, type JsonObject } from "../../protocols/json.ts";

/** Thousandths, doubled: an odd value stands for any number strictly between two thousandths. */
const SCALE = 2000;
const LARGEST_NUMBER = Math.floor(Number.MAX_SAFE_INTEGER / SCALE);

/** Equals no literal and has no order, so a rule that compares it fails to evaluate, and the call is refused. */
export const opaque = (id: string): CedarValueJson => ({ __entity: { type: "Opaque", id } });

export function scaled(value: number): CedarValueJson {
  if (!(Math.abs(value) <= LARGEST_NUMBER)) return opaque("large");
  const nearest = Math.round(value * 1000);
  if (nearest / 1000 === value) return nearest * 2;
  return nearest * 2 + (nearest / 1000 < value ? 1 : -1);
}

/** An expression whose value, if it is a number, is `SCALE ** degree` times the one written. */
interface Scaled {
  readonly expression: unknown;
  readonly degree: number;
}

const ALIGNED = new Set(["+", "-", "<", "<=", ">", ">=", "==", "!="]);
const GIVES_PLAIN_NUMBER = new Set(["toMilliseconds", "toSeconds", "toMinutes", "toHours", "toDays"]);

function raised({ expression, degree }: Scaled, to: number): unknown {
  if (degree >= to) return expression;
  return raised({ expression: { "*": { left: expression, right: { Value: SCALE } } }, degree: degree + 1 }, to);
}

function literal(value: number): Scaled {
  if (Math.abs(value) > LARGEST_NUMBER) throw new Error(`A number in a policy is at most ${LARGEST_NUMBER}.`);
  return { expression: { Value: value * SCALE }, degree: 1 };
}

function scale(node: unknown): Scaled {
  const [operator = "", operand] = isObject(node) ? (Object.entries(node)[0] ?? []) : [];
  if (operator === "Value" && typeof operand === "number") return literal(operand);
  if (operator === "Record" && isObject(operand)) return { expression: { Record: scaleFields(operand) }, degree: 1 };
  if (isObject(operand) && (operator === "*" || ALIGNED.has(operator))) {
    const [left, right] = [scale(operand.left), scale(operand.right)];
    if (operator === "*")
      return {
        expression: { "*": { left: left.expression, right: right.expression } },
        degree: left.degree + right.degree,
      };
    const degree = Math.max(left.degree, right.degree);
    const expression = { [operator]: { left: raised(left, degree), right: raised(right, degree) } };
    return { expression, degree: operator === "+" || operator === "-" ? degree : 1 };
  }
  if (operator === "neg" && isObject(operand)) {
    const { expression, degree } = scale(operand.arg);
    return { expression: { neg: { arg: expression } }, degree };
  }
  const expression = Array.isArray(node) ? node.map(scaleNumbers) : isObject(node) ? scaleFields(node) : node;
  return {
    expression: GIVES_PLAIN_NUMBER.has(operator) ? raised({ expression, degree: 0 }, 1) : expression,
    degree: 1,
  };
}

function scaleFields(fields: JsonObject): JsonObject {
  return Object.fromEntries(Object.entries(fields).map(([key, inner]) => [key, scaleNumbers(inner)]));
}

/** Rewrites an expression in Cedar's JSON form for scaled requests. Throws if that cannot be done exactly. */
export function scaleNumbers(node: unknown): unknown {
  const { expression, degree } = scale(node);
  if (degree > 1) throw new Error("Use a product only in a sum or a comparison, such as a * b > 100.");
  return expression;
}
