/** A call, as Cedar sees it. */
import type { CedarValueJson, Context, EntityJson } from "@cedar-policy/cedar-wasm/nodejs";
import type { Usage } from "../../kernel/budget.ts";
import type { Proposal } from "../../kernel/gate/checks.ts";
import { matchesAction } from "../../kernel/identity/rules.ts";
import { isObject } from "../../protocols/json.ts";
import { opaque, scaled } from "./numbers.ts";
import { climbs, isNamedPath, normalPath } from "./subjects.ts";

/** What a policy may read, by owner. */
export const ATTRIBUTES: Readonly<Record<string, readonly string[]>> = {
  principal: ["name", "type", "kind"],
  action: [],
  resource: [],
  context: "input path command time now labels spend action actionType effect egress destructive".split(" "),
  "context.time": ["hour", "minute", "weekday", "date"],
};

/** Cedar's JSON gives these keys a meaning of its own. */
const RESERVED_KEY = /^__(entity|extn|expr)$/;

function cedarValue(value: unknown, isPath = isNamedPath, key = ""): CedarValueJson {
  if (typeof value === "string") return (isPath(key, value) ? normalPath(value) : value).toWellFormed();
  if (typeof value === "number") return scaled(value);
  if (typeof value === "boolean") return value;
  if (Array.isArray(value)) return value.map((each) => cedarValue(each, isPath, key));
  if (!isObject(value)) return opaque("null");
  return Object.fromEntries(
    Object.entries(value)
      .filter(([, inner]) => inner !== undefined)
      .map(([name, inner]) => [
        RESERVED_KEY.test(name) ? `_${name}` : name.toWellFormed(),
        cedarValue(inner, isPath, name),
      ]),
  );
}

/** Gives the local time of an instant. */
export function clockIn(timeZone: string): (now: number) => CedarValueJson {
  let format: Intl.DateTimeFormat | undefined;
  let last: { minute: number; time: CedarValueJson } | undefined;
  return (now) => {
    const minute = Math.floor(now / 60_000);
    if (last?.minute === minute) return last.time;
    format ??= new Intl.DateTimeFormat("en-US", {
      timeZone,
      hourCycle: "h23",
      weekday: "short",
      year: "numeric",
      month: "2-digit",
      day: "2-digit",
      hour: "numeric",
      minute: "numeric",
    });
    const part = Object.fromEntries(format.formatToParts(now).map(({ type, value }) => [type, value]));
    const date = `${part.year}-${part.month}-${part.day}`;
    last = {
      minute,
      time: cedarValue({ hour: Number(part.hour), minute: Number(part.minute), weekday: part.weekday, date }),
    };
    return last.time;
  };
}

/** The input cut down to the fields that are read, so that a large file's content is not copied for a rule on its path. */
function inputFor(input: unknown, reads: readonly string[]): unknown {
  if (!isObject(input) || reads.includes("context") || reads.includes("context.input")) return input;
  const isRead = (name: string): boolean => reads.some((read) => `${read}.`.startsWith(`context.input.${name}.`));
  return Object.fromEntries(Object.entries(input).filter(([name]) => isRead(name)));
}

/** Text with a `..` step in a field of another name may be a path or may not, so a rule must pass on both readings. */
function readingsOf(input: unknown): CedarValueJson[] {
  let doubtful = false;
  const asWritten = cedarValue(input, (key, text) => {
    const named = isNamedPath(key, text);
    doubtful ||= !named && climbs(key, text);
    return named;
  });
  return doubtful
    ? [asWritten, cedarValue(input, (key, text) => isNamedPath(key, text) || climbs(key, text))]
    : [asWritten];
}

/** One for each reading of the input. They hold only the attributes in `used`: each one costs time to hand to Cedar. */
export function contextsOf(
  { caller, action, input, now }: Proposal,
  { reads, used }: { reads: readonly string[]; used: ReadonlySet<string> },
  clock: (now: number) => CedarValueJson,
  usage: readonly Usage[],
): Context[] {
  const values: Record<string, () => CedarValueJson> = {
    time: () => clock(now),
    now: () => ({ __extn: { fn: "datetime", arg: new Date(now).toISOString() } }),
    labels: () => [...caller.taint.labels],
    // Where several accounts have the same limit, the greatest spend is written last.
    spend: () =>
      Object.fromEntries(usage.toSorted((a, b) => a.used - b.used).map((each) => [each.name, scaled(each.used)])),
    action: () => action.name,
    actionType: () => action.actionType,
    effect: () => action.effect,
    egress: () => action.egress === true,
    destructive: () => action.destructive === true,
  };
  const context: Context = Object.fromEntries(
    Object.entries(values).flatMap(([name, value]) => (used.has(name) ? [[name, value()]] : [])),
  );
  return used.has("input")
    ? readingsOf(inputFor(input, reads)).map((each) => ({ ...context, input: each }))
    : [context];
}

/** One for each principal of the credential's ancestry: a rule on an agent also holds for those that it starts. */
export function principalsOf({ caller }: Proposal): EntityJson[] {
  return caller.authorities.map(({ principal: { name, kind }, type, roles }) => ({
    uid: { type: "Agent", id: name },
    attrs: { name, kind, type: type.name },
    parents: [...roles].map((id) => ({ type: "Role", id })),
  }));
}

/** An action is `in` each pattern that matches it. */
export function actionOf({ action }: Proposal, patterns: readonly string[]): EntityJson {
  const matching = patterns.filter((pattern) => pattern !== action.name && matchesAction(pattern, action));
  return {
    uid: { type: "Action", id: action.name },
    attrs: {},
    parents: matching.map((id) => ({ type: "Action", id })),
  };
}
