import { isObject } from "../../protocols/json.ts";
import { visibleLine } from "../../protocols/text.ts";
import type { InboxItem } from "./inbox.ts";

/** Every line of an agent's text is indented, so it cannot pose as another item. */
export function describeItem({ id, kind, agent, action, input, reasons, expiresAt }: InboxItem): string {
  const { diff, ...rest } = kind !== "call" && isObject(input) ? input : { diff: undefined };
  const shown =
    typeof diff === "string" ? `${JSON.stringify(rest)}\n${diff.trimEnd()}` : JSON.stringify(input, null, 2);
  const why = reasons.map(({ rule, message }) => visibleLine(`${message} (${rule})`));
  const body = [...why, `Expires ${expiresAt}`, ...shown.split("\n")].map((line) => `    ${line}`);
  return [visibleLine(`${id}  ${agent}  ${action}`), ...body].join("\n");
}
