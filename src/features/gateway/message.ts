import { parseExactly } from "../../platform/exact-json.ts";
import { isObject } from "../../protocols/json.ts";
import type { Message } from "../../protocols/mcp.ts";

/** A server's message, or nothing for other text, such as a banner. A structured result keeps its long integers. */
export function parseMessage(text: string): Message | undefined {
  try {
    const value: unknown = JSON.parse(text);
    if (!isObject(value)) return undefined;
    return isObject(value.result) && value.result.structuredContent ? (parseExactly(text, value) as Message) : value;
  } catch {
    return undefined;
  }
}
