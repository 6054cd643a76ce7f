/** The catalog as MCP tools. */
import { z } from "zod";
import { type Action, defineAction, defineAlias } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Outcome } from "../../kernel/gate/request.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { isObject, type JsonObject } from "../../protocols/json.ts";
import { shownName } from "../../protocols/mcp.ts";

const HELPERS = "helpers";
const searches = ({ kind, name, config }: Caller): boolean =>
  kind === "agent" && config.agents[name]?.tools === "search";

function definitionOf(action: Action, name: string): JsonObject {
  if (action.mcpTool) return { ...action.mcpTool, name };
  const { $schema: _, ...schema } = action.input.jsonSchema();
  // An alias can lead anywhere, so it promises nothing.
  const annotations =
    "redirect" in action
      ? undefined
      : {
          readOnlyHint: action.effect === "read",
          destructiveHint: action.destructive ?? false,
          openWorldHint: action.egress ?? false,
        };
  return { name, description: action.description, inputSchema: { ...schema, type: "object" }, annotations };
}

export class Tools {
  readonly #kernel: Kernel;
  #names: { shown: Map<Action, string>; actions: Map<string, string> } | undefined;

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
    kernel.catalog.onChange(() => {
      this.#names = undefined;
    });
  }

  /** The action behind a shown name. A full name is taken as it is. */
  actionName(shown: string): string {
    return this.#named().actions.get(shown) ?? shown;
  }

  /** What `tools/list` gives this caller. */
  list(caller: Caller): JsonObject[] {
    return this.#definitions(caller, (action) => !searches(caller) || action.group === HELPERS);
  }

  /** The caller's tools that share most words with the query. A word in the name counts most. */
  find(caller: Caller, query: string, limit: number): { tools: JsonObject[]; total: number } {
    const words = query.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];
    const scored = this.#definitions(caller, (action) => action.group !== HELPERS).map((tool) => {
      const [name = "", description = ""] = [tool.name, tool.description].map((text) => String(text).toLowerCase());
      return {
        tool,
        score: words.reduce((sum, word) => sum + (name.includes(word) ? 3 : Number(description.includes(word))), 0),
      };
    });
    const found = scored.filter(({ score }) => score > 0 || words.length === 0).sort((a, b) => b.score - a.score);
    return { tools: found.slice(0, limit).map(({ tool }) => tool), total: found.length };
  }

  /** The outcome as a tool result. A refusal is one too, so that the model reads its way forward. */
  result(outcome: Outcome, called: string, caller: Caller): JsonObject {
    if (!outcome.ok) {
      const problem = { ...outcome.error.toProblem(), traceId: outcome.traceId };
      const action = this.#kernel.catalog.get(called);
      // Clients check structured content against the tool's output schema, even on an error.
      const structuredContent = action?.mcpTool?.outputSchema && caller.isOffered(action) ? undefined : problem;
      const content = [{ type: "text", text: `${problem.detail} [${problem.code}]` }];
      return { content, structuredContent, isError: true, _meta: { "ambit/problem": problem } };
    }
    const { action, result, json, replay } = outcome;
    const given = action.mcpTool
      ? (result as JsonObject)
      : { content: [{ type: "text", text: json }], structuredContent: isObject(result) ? result : { result } };
    return replay ? { ...given, _meta: { ...(given as { _meta?: JsonObject })._meta, "ambit/replay": true } } : given;
  }

  #definitions(caller: Caller, wanted: (action: Action) => boolean): JsonObject[] {
    const { shown } = this.#named();
    const listed = this.#kernel.gate.offeredTo(caller).filter((action) => !action.unlisted && wanted(action));
    return listed
      .map((action) => definitionOf(action, shown.get(action) ?? action.name))
      .sort((a, b) => (String(a.name) < String(b.name) ? -1 : 1));
  }

  /** A tool may ask to be shown without its server's name. It is, unless another action would have the same name. */
  #named(): { shown: Map<Action, string>; actions: Map<string, string> } {
    if (this.#names) return this.#names;
    const all = this.#kernel.catalog.all();
    const wish = (action: Action): string => shownName(String(action.mcpTool?.name ?? action.name));
    const claims = new Map<string, number>();
    for (const action of all)
      for (const name of new Set([wish(action), shownName(action.name)])) claims.set(name, (claims.get(name) ?? 0) + 1);
    const shown = new Map(
      all.map((action) => [action, claims.get(wish(action)) === 1 ? wish(action) : shownName(action.name)]),
    );
    this.#names = { shown, actions: new Map([...shown].map(([action, name]) => [name, action.name])) };
    return this.#names;
  }
}

const SEARCH = { group: HELPERS, actionType: "Observe", effect: "read", offeredTo: searches } as const;

export const toolSearchActions = (tools: Tools) => [
  defineAction({
    ...SEARCH,
    name: "find_tools",
    description: "Search the tools that you may use, by words. Gives each one's name and input schema, for call_tool.",
    input: z.object({ query: z.string().max(1000).default(""), limit: z.int().min(1).max(100).default(10) }),
    cost: () => ({}),
    run: ({ query, limit }, { caller }) => tools.find(caller, query, limit),
  }),
  defineAlias({
    ...SEARCH,
    name: "call_tool",
    description: "Call a tool that find_tools gave you.",
    input: z.object({ name: z.string(), arguments: z.looseObject({}).default({}) }),
    redirect: ({ name, arguments: input }) => ({ action: tools.actionName(name), input }),
  }),
];
