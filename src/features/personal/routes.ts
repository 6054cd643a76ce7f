/** The Agent Context Graph's `/broker` routes. */
import type { Kernel } from "../../kernel/feature.ts";
import { jsonBody, queryInput, type RouteContext, type Routes, resultFor } from "../../kernel/routes.ts";
import { isObject, type JsonObject } from "../../protocols/json.ts";
import { peers } from "../../services/peers/index.ts";
import { assistantOf } from "./settings.ts";

const queryOf = (c: RouteContext): JsonObject => queryInput(c, ["limit", "offset", "minImportance"]);
const objectFor = (c: RouteContext, action: string, input: unknown): Promise<JsonObject> =>
  resultFor(c, action, input) as Promise<JsonObject>;

/** A body that is not an object is passed on as it is, for the gate to refuse. */
async function bodyOf(c: RouteContext, defaults: JsonObject = {}): Promise<unknown> {
  const body = await jsonBody(c);
  return isObject(body) ? { ...defaults, ...body, ...c.req.param() } : body;
}

export function brokerRoutes(kernel: Kernel, app: Routes): void {
  const list = (name: string, action: string): unknown =>
    app.get(`/broker/${name}`, async (c) => c.json({ [name]: await resultFor(c, action, queryOf(c)) }));
  const send = (method: string, path: string, action: string, status: 200 | 201 = 200): unknown =>
    app.on(method, `/broker${path}`, async (c) => c.json(await objectFor(c, action, await bodyOf(c)), status));
  const entryOf = ({ type, ...memory }: JsonObject): JsonObject => ({
    ...memory,
    brokerId: kernel.use(peers).did,
    memoryType: type,
  });

  send("GET", "", "describe_broker");
  send("GET", "/export", "export_personal_data");

  list("conversations", "list_conversations");
  send("POST", "/conversations", "start_conversation");
  send("GET", "/conversations/:id", "read_conversation");
  send("PATCH", "/conversations/:id", "update_conversation");
  send("DELETE", "/conversations/:id", "delete_conversation");
  send("POST", "/conversations/:id/messages", "send_message");
  app.get("/broker/conversations/:id/messages", async (c) => {
    const { offset: after = 0, ...page } = queryOf(c);
    const { messages } = await objectFor(c, "read_conversation", { ...page, after, id: c.req.param("id") });
    return c.json({ messages });
  });

  app.get("/broker/memory", async (c) => {
    const { memories, total } = await objectFor(c, "list_memories", queryOf(c));
    return c.json({ entries: (memories as JsonObject[]).map(entryOf), total });
  });
  app.post("/broker/memory", async (c) => {
    // What a person tells their broker is for their assistant to recall.
    const assistant = c.get("caller").kind === "person" && assistantOf(kernel.config);
    const input = await bodyOf(c, assistant ? { sharedWith: [`agent:${assistant}`] } : {});
    return c.json(entryOf(await objectFor(c, "remember", input)));
  });
  app.delete("/broker/memory/:id", async (c) =>
    c.json({ success: true, ...(await objectFor(c, "forget", c.req.param())) }),
  );

  list("contacts", "list_contacts");
  send("POST", "/contacts", "save_contact");
  send("DELETE", "/contacts/:id", "delete_contact");
  list("channels", "list_channels");
  list("routines", "list_routines");
  send("POST", "/routines", "save_routine");
  send("DELETE", "/routines/:id", "delete_routine");
  list("tools", "list_registered_tools");
  send("POST", "/tools", "register_tool", 201);
  send("DELETE", "/tools/:id", "unregister_tool");
  send("GET", "/presence", "get_presence");
  send("PUT", "/presence", "set_presence");
}
