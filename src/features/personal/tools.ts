/** HTTP endpoints that become actions, once a person has approved them. */
import { z } from "zod";
import { type Action, defineAction, invalidInput } from "../../kernel/action.ts";
import { idSchema, OPERATOR_RECORD, plainText } from "../../kernel/actions/common.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { DecisionHandler } from "../../kernel/inbox/inbox.ts";
import { type Taint, UNTRUSTED } from "../../kernel/labels.ts";
import { shortId } from "../../platform/ids.ts";
import { isObject, type JsonObject } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import { network } from "../../services/network/index.ts";
import { peers } from "../../services/peers/index.ts";
import { Records } from "../../services/records/index.ts";
import { PERSONAL_READ } from "./contacts.ts";

const registration = z.object({
  name: plainText(100).trim().min(1),
  category: plainText(100).trim().min(1),
  description: plainText(2000).default(""),
  endpoint: z
    .url({ protocol: /^https?$/ })
    .max(2000)
    .optional()
    .describe("Gets the tool's arguments as a JSON POST."),
  schema: z.record(z.string(), z.unknown()).optional().describe("JSON Schema of its arguments."),
  requiredCredentialIds: z.array(plainText(300)).max(16).default([]),
  enabled: z.boolean().default(true),
});

type Tool = z.output<typeof registration> & {
  readonly id: string;
  readonly action: string;
  readonly status: string;
  readonly registeredBy: string;
  readonly taint: Taint;
};

export const TOOL_ITEM = "tool";
const tools = new Records<Tool>("tool", "personal-tool");
const MAX_SCHEMA_CHARACTERS = 32_000;

function argumentsOf(schema: JsonObject = {}): z.ZodType {
  try {
    if ((schema.type ?? "object") !== "object") throw new Error("Not an object");
    if (JSON.stringify(schema).length > MAX_SCHEMA_CHARACTERS) throw new Error("Too long");
    return z.fromJSONSchema({ ...schema, type: "object" });
  } catch {
    const message = `Give the JSON Schema of an object, in at most ${MAX_SCHEMA_CHARACTERS} characters`;
    throw invalidInput([{ path: "schema", message }]);
  }
}

/** Nothing is known of what the endpoint does, so it gets the cautious flags, and its answers are untrusted. */
function actionOf(kernel: Kernel, tool: Tool, endpoint: string): Action {
  return defineAction({
    name: tool.action,
    group: "registered",
    description: tool.description || tool.name,
    actionType: "Act",
    effect: "act",
    egress: true,
    destructive: true,
    input: argumentsOf(tool.schema),
    failed: ({ status }: { status: number }) => status >= 300,
    async run(input, call) {
      const held = call.caller.claims.flatMap(({ id, types }) => [id, ...types]);
      const missing = tool.requiredCredentialIds.find((id) => !held.includes(id));
      if (missing) throw new AmbitError("forbidden", `Present the credential ${missing} to use this tool.`);
      const { status, body } = await kernel.use(network).request(endpoint, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify(input),
        redirects: 0,
        signal: call.cancellation.signal,
      });
      call.holds(UNTRUSTED);
      return { status, body: body.toString() };
    },
  });
}

/** Keeps the catalog in step with the approved tools. Gives the function that loads them. */
export function provideTools(kernel: Kernel): () => Promise<void> {
  let provided = new Map<string, Action>();
  const load = async (): Promise<void> => {
    const usable = (await tools.all(kernel.store.db)).flatMap((tool): [string, Action][] =>
      tool.status === "approved" && tool.enabled && tool.endpoint
        ? [[tool.id, provided.get(tool.id) ?? actionOf(kernel, tool, tool.endpoint)]]
        : [],
    );
    if (usable.length + provided.size === 0) return;
    provided = new Map(usable);
    kernel.catalog.provide("registered-tools", [...provided.values()]);
  };
  kernel.changes.on(tools.topic, load);
  return load;
}

export const decideTool: DecisionHandler = async (tx, { status }, data) => {
  const tool = isObject(data) ? await tools.get(tx.db, String(data.id)) : undefined;
  if (tool) await tools.put(tx, tool.id, { ...tool, status });
};

export function toolActions(kernel: Kernel) {
  const shown = ({ taint: _, ...tool }: Tool) => ({ ...tool, brokerId: kernel.use(peers).did });
  return [
    defineAction({
      ...PERSONAL_READ,
      name: "list_registered_tools",
      unlisted: true,
      description: "Registered tools, and whether each is approved.",
      input: z.object({}),
      async run(_, call) {
        const visible = (await tools.all(kernel.store.db)).filter(({ taint }) => call.caller.maySee(taint));
        for (const { taint } of visible) call.holds(taint);
        return visible.map(shown);
      },
    }),
    defineAction({
      group: "personal",
      actionType: "ModifyState",
      effect: "record",
      name: "register_tool",
      description: "Propose an HTTP endpoint as a tool. Nobody can use it until a person approves it.",
      input: registration,
      run(given, call) {
        const { caller } = call;
        argumentsOf(given.schema);
        const id = `o${shortId()}`;
        const words = given.name.toLowerCase().match(/[a-z0-9]+/g) ?? [id];
        const action = `registered_${words.join("_").slice(0, 50)}`;
        return call.commit(async (tx) => {
          const all = await tools.all(tx.db);
          const standing = all.filter(({ status }) => status === "pending" || status === "approved");
          if (standing.some((tool) => tool.action === action))
            throw new AmbitError("conflict", `A tool named ${clip(given.name, 100)} is already registered.`);
          const limit = caller.config.limits.pendingApprovals;
          if (all.filter(({ status }) => status === "pending").length >= limit) {
            const message = `${limit} tools already wait for a person (limits.pendingApprovals).`;
            throw new AmbitError("too_many_pending", message, { status: 429 });
          }
          const message = `Agents whose roles allow ${action} or @registered will be able to send data to it.`;
          const approvalId = await kernel.inbox.raise(tx, {
            kind: TOOL_ITEM,
            key: `tool:${id}`,
            agent: caller.name,
            run: caller.run,
            action: "register_tool",
            input: given,
            reasons: [{ rule: "registered-tool", message }],
            data: { id },
          });
          const tool = { ...given, id, action, status: "pending", registeredBy: caller.name, taint: caller.taint };
          return { ...shown(await tools.put(tx, id, tool)), approvalId };
        });
      },
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "unregister_tool",
      description: "Remove a registered tool. It is withdrawn from every agent at once.",
      input: z.object({ id: idSchema }),
      run: ({ id }, call) =>
        call.commit(async (tx) => {
          await tools.require(tx.db, id);
          await kernel.inbox.withdraw(tx, `tool:${id}`);
          await tools.remove(tx, id);
          return { success: true, toolId: id };
        }),
    }),
  ];
}
