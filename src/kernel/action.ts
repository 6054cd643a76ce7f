import { z } from "zod";
import type { Cancellation } from "../platform/cancellation.ts";
import type { JsonObject } from "../protocols/json.ts";
import { AmbitError } from "../protocols/problem.ts";
import type { Account, Cost } from "./budget.ts";
import type { Caller } from "./identity/caller.ts";
import type { Taint } from "./labels.ts";
import type { Step } from "./log/committer.ts";

/** `read` changes nothing, `record` changes the node's own state, `act` changes the outside world. */
export type Effect = "read" | "record" | "act";

/** What the calling client can be told or asked while its call runs. */
export interface CallerLink {
  /** The request's MCP `_meta`. */
  readonly meta?: JsonObject;
  /** The MCP capabilities that the client has declared. */
  readonly capabilities?: JsonObject;
  progress?(update: { progress: number; total?: number; message?: string }): void;
  /** Sends an MCP notification or request to this caller alone. An answer is never an approval. */
  notify?(method: string, params: JsonObject): void;
  request?(method: string, params: JsonObject, key?: string): Promise<JsonObject>;
}

/** What a handler gets besides its input. */
export interface Call {
  /** The trace id: the id of the entry that will hold the outcome. */
  readonly id: string;
  readonly caller: Caller;
  readonly cancellation: Cancellation;
  readonly link: CallerLink;
  /** W3C trace context to pass on to whatever this call calls. */
  readonly traceparent: string | undefined;
  /**
   * Runs a database-only step in the next group commit. A `record` action calls this at most once, as its last
   * act: the step and the log entry share a transaction, and what the step returns is logged as the result.
   */
  commit<T>(step: Step<T>): Promise<T>;
  /** Adds a step to the transaction that logs this call's result, such as a read receipt. */
  onRecord(step: Step<unknown>): void;
  /** Says what the result holds. The kept payload carries it; if it has labels, so does the run from now on. */
  holds(taint: Taint): void;
  /** Adds fields to the log entry itself. They stay for good, so give ids and digests, never content. */
  annotate(detail: JsonObject): void;
  /** Replaces the reserved cost with what the call really cost. */
  settle(cost: Cost): void;
  /** Calls another action through the gate, as the same caller. Throws its refusal. */
  nested(action: string, input: unknown): Promise<unknown>;
}

/** An input schema that is not ours, such as an upstream tool's. */
export interface InputSchema<Input> {
  jsonSchema(): JsonObject;
  /** Throws `invalid_input`. */
  parse(value: unknown): Input;
}

export interface Description<Name extends string> {
  readonly name: Name;
  /** Roles grant a whole group as `@group`. */
  readonly group: string;
  readonly description: string;
  /** The Context Graph action type, which agent types bound. */
  readonly actionType: string;
  readonly effect: Effect;
  /** No role, credential, OAuth scope or peer can grant this to an agent. */
  readonly humanOnly?: boolean;
  readonly egress?: boolean;
  readonly destructive?: boolean;
  /** Offered without a grant to the callers for whom this holds, the anonymous one included. A deny rule still wins. */
  offeredTo?(caller: Caller): boolean;
  /** Still answers while the node or the agent is paused. */
  readonly whilePaused?: boolean;
  /** Callable, but left out of tool lists. */
  readonly unlisted?: boolean;
  /** The one surface that can carry it out. From any other it is refused, and no approval is used up. */
  readonly onlyVia?: string;
  /** The MCP tool definition, for an action whose result is already an MCP tool result. */
  readonly mcpTool?: JsonObject;
  /** What its affordance's target says besides the route, such as the peer that holds a resource. */
  readonly target?: JsonObject;
}

export interface Behaviour<Input, Result> {
  run(input: Input, call: Call): Result | Promise<Result>;
  /** What to reserve before it runs. One call by default. */
  cost?(input: Input): Cost;
  /** Budgets to charge besides the caller's own. */
  accounts?(input: Input, caller: Caller): readonly Account[];
  /** Whether a result that was returned, not thrown, is logged as `failed`. */
  failed?(result: Result): boolean;
  /** What to keep beside the log in place of the whole input or result. */
  keepInput?(input: Input): unknown;
  keepResult?(result: Result): unknown;
}

/** Where an alias leads. The gate starts again with that call, as the same caller. */
export interface Redirect {
  readonly action: string;
  readonly input: unknown;
  readonly approvalId?: string;
  /** Fields for the log entry of the call that it leads to. */
  readonly detail?: JsonObject;
}

export interface Alias<Input> {
  redirect(input: Input, caller: Caller): Redirect | Promise<Redirect>;
}

export type RunnableAction = Description<string> &
  Behaviour<unknown, unknown> & { readonly input: InputSchema<unknown> };
export type Action = RunnableAction | (Description<string> & Alias<unknown> & { readonly input: InputSchema<unknown> });

/** Carries an action's types to the client. `signature` is never set. */
export interface Typed<Name extends string, Input, Result> {
  readonly name: Name;
  readonly signature?: { input: Input; result: Result };
}

type Schema<Input, Given> = z.ZodType<Input, Given> | InputSchema<Input>;

export function invalidInput(problems: readonly { path: string; message: string }[]): AmbitError {
  const errors = problems.slice(0, 10).map(({ path, message }) => ({ path, message: message.slice(0, 300) }));
  const summary = errors.map(({ path, message }) => (path ? `${path}: ${message}` : message)).join("; ");
  return new AmbitError("invalid_input", `Invalid input. ${summary}`, { details: { errors } });
}

/** Parses outside data, or throws `invalid_input` naming each field. */
export function parseInput<Input>(schema: z.ZodType<Input>, value: unknown): Input {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  throw invalidInput(parsed.error.issues.map(({ path, message }) => ({ path: path.join("."), message })));
}

function inputSchema<Input>(given: Schema<Input, unknown>): InputSchema<Input> {
  if (!(given instanceof z.ZodType)) return given;
  // A misspelt field would otherwise be dropped in silence. `z.looseObject` opts out.
  const schema = (given instanceof z.ZodObject && !given.def.catchall ? given.strict() : given) as z.ZodType<Input>;
  let json: JsonObject | undefined;
  return {
    jsonSchema: () => (json ??= z.toJSONSchema(schema, { io: "input", unrepresentable: "any" })),
    parse: (value) => parseInput(schema, value),
  };
}

export function defineAction<const Name extends string, Input, Given, Result>(
  definition: Description<Name> & { readonly input: Schema<Input, Given> } & Behaviour<Input, Result>,
): RunnableAction & Typed<Name, Given, Result> {
  return { ...definition, input: inputSchema(definition.input) };
}

/** An action that only names another call. The log shows the call that it leads to. */
export function defineAlias<const Name extends string, Input, Given>(
  definition: Description<Name> & { readonly input: Schema<Input, Given> } & Alias<Input>,
): Action & Typed<Name, Given, unknown> {
  return { ...definition, input: inputSchema(definition.input) };
}

/** Input and result types by action name, for the typed client. Each feature merges in its `Signatures`. */
// biome-ignore lint/suspicious/noEmptyInterface: filled by declaration merging
export interface Actions {}

/** Any name that is not one of Ambit's own, such as an upstream tool's, gives `unknown`. */
export type ResultOf<Name extends string> = Name extends keyof Actions ? Actions[Name]["result"] : unknown;

export type Signatures<Factory extends (...args: never[]) => readonly Typed<string, unknown, unknown>[]> = {
  [A in ReturnType<Factory>[number] as A["name"]]: NonNullable<A["signature"]>;
};
