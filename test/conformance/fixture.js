// The tools, resources and prompts that the official conformance suite expects of a server.
import { setTimeout as sleep } from "node:timers/promises";
import { inputRequired, McpServer, ResourceTemplate } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const data = Buffer.from("fixture").toString("base64");
const text = (text) => ({ type: "text", text });
const image = { type: "image", data, mimeType: "image/png" };
const embedded = (uri) => ({
  type: "resource",
  resource: { uri, mimeType: "text/plain", text: "Embedded resource content for testing." },
});
const form = (properties, message = "Please answer") => ({
  method: "elicitation/create",
  params: { message, requestedSchema: { type: "object", properties } },
});
const sample = (prompt) => ({
  method: "sampling/createMessage",
  params: { messages: [{ role: "user", content: text(prompt) }], maxTokens: 100 },
});
const [string, roots] = [{ type: "string" }, { method: "roots/list", params: {} }];
const named = form({ name: string });
const options = ["one", "two", "three"];
const titled = options.map((value) => ({ const: value, title: value }));

/** Puts each round of questions in turn, then reports the last answers. */
const asking =
  (...rounds) =>
  (input, { mcpReq }) => {
    const round = Number(mcpReq.requestState() ?? 0);
    if (round === rounds.length) return [text(`Answered, state-ok: ${JSON.stringify(mcpReq.inputResponses)}`)];
    const inputRequests = typeof rounds[round] === "function" ? rounds[round](input, mcpReq) : rounds[round];
    return inputRequired({ inputRequests, requestState: String(round + 1) });
  };

const inSteps =
  (step) =>
  async (_, { mcpReq }) => {
    for (const progress of [0, 50, 100]) await Promise.all([step(mcpReq, progress), sleep(50)]);
    return [text("Done")];
  };
const logging = inSteps((request, progress) => request.log("info", `At ${progress}`));

const tools = {
  test_simple_text: () => [text("This is a simple text response for testing.")],
  test_image_content: () => [image],
  test_audio_content: () => [{ type: "audio", data, mimeType: "audio/wav" }],
  test_embedded_resource: () => [embedded("test://embedded-resource")],
  test_multiple_content_types: () => [text("Several"), image, embedded("test://mixed-content-resource")],
  test_error_handling: () => Promise.reject(new Error("This tool intentionally returns an error for testing")),
  test_tool_with_logging: logging,
  test_logging_tool: logging,
  test_tool_with_progress: inSteps(
    ({ notify, _meta }, progress) =>
      _meta?.progressToken === undefined ||
      notify({
        method: "notifications/progress",
        params: { progressToken: _meta.progressToken, progress, total: 100 },
      }),
  ),
  test_sampling: asking(({ prompt }) => ({ reply: sample(prompt) })),
  test_missing_capability: asking({ reply: sample("Anything") }),
  test_streaming_elicitation: asking({ reply: named }),
  test_elicitation: asking(({ message }) => ({ reply: form({ username: string, email: string }, message) })),
  test_elicitation_sep1034_defaults: asking({
    reply: form({
      name: { ...string, default: "John Doe" },
      age: { type: "integer", default: 30 },
      score: { type: "number", default: 95.5 },
      status: { ...string, enum: ["active", "inactive", "pending"], default: "active" },
      verified: { type: "boolean", default: true },
    }),
  }),
  test_elicitation_sep1330_enums: asking({
    reply: form({
      untitledSingle: { ...string, enum: options },
      titledSingle: { ...string, oneOf: titled },
      legacyEnum: { ...string, enum: options, enumNames: options },
      untitledMulti: { type: "array", items: { ...string, enum: options } },
      titledMulti: { type: "array", items: { anyOf: titled } },
    }),
  }),
  test_input_required_result_elicitation: asking({ user_name: named }),
  test_input_required_result_sampling: asking({ capital_question: sample("What is the capital of France?") }),
  test_input_required_result_list_roots: asking({ client_roots: roots }),
  test_input_required_result_request_state: asking({ confirm: form({ ok: { type: "boolean" } }) }),
  test_input_required_result_tampered_state: asking({ confirm: form({ ok: { type: "boolean" } }) }),
  test_input_required_result_multiple_inputs: asking({
    user_name: named,
    greeting: sample("Greet"),
    client_roots: roots,
  }),
  test_input_required_result_multi_round: asking({ step1: named }, { step2: form({ color: string }) }),
  test_input_required_result_capabilities: asking((_, { envelope }) =>
    envelope["io.modelcontextprotocol/clientCapabilities"].elicitation
      ? { name: named }
      : { reply: sample("Anything") },
  ),
  test_trigger_tool_change: () => [
    text(
      String(
        add((server) => server.registerTool(`tool_${++added}`, { description: "Added" }, () => ({ content: [] }))),
      ),
    ),
  ],
  test_trigger_prompt_change: () => [
    text(
      String(
        add((server) => server.registerPrompt(`prompt_${++added}`, { description: "Added" }, () => ({ messages: [] }))),
      ),
    ),
  ],
};

const prompts = {
  test_simple_prompt: () => [text("This is a simple prompt for testing.")],
  test_prompt_with_arguments: ({ arg1, arg2 }) => [text(`Prompt with arguments: arg1='${arg1}', arg2='${arg2}'`)],
  test_prompt_with_embedded_resource: ({ resourceUri }) => [embedded(resourceUri), text("Process it.")],
  test_prompt_with_image: () => [image, text("Analyse it.")],
  test_input_required_result_prompt: asking({ user_context: form({ context: string }) }),
};

let [current, added] = [undefined, 0];
const add = (register) => Boolean(register(current));
const wrapped = (handler, wrap) => async (input, context) => {
  const result = await handler(input, context);
  return Array.isArray(result) ? wrap(result) : result;
};

serveStdio(() => {
  const server = new McpServer(
    { name: "fixture", version: "1" },
    { capabilities: { logging: {}, completions: {}, resources: { subscribe: true } } },
  );
  const anyOf = (...names) => z.object(Object.fromEntries(names.map((name) => [name, z.string().optional()])));
  for (const [name, handler] of Object.entries(tools)) {
    server.registerTool(
      name,
      { description: name, inputSchema: anyOf("prompt", "message") },
      wrapped(handler, (content) => ({ content })),
    );
  }
  for (const [name, handler] of Object.entries(prompts)) {
    const messages = (contents) => ({ messages: contents.map((content) => ({ role: "user", content })) });
    server.registerPrompt(
      name,
      { description: name, argsSchema: anyOf("arg1", "arg2", "resourceUri") },
      wrapped(handler, messages),
    );
  }
  const resources = {
    "static-text": { text: "Text." },
    "watched-resource": { text: "Watched." },
    "static-binary": { blob: data, mimeType: "image/png" },
  };
  for (const [name, content] of Object.entries(resources)) {
    server.registerResource(name, `test://${name}`, { description: name }, ({ href }) => ({
      contents: [{ uri: href, mimeType: "text/plain", ...content }],
    }));
  }
  server.registerResource(
    "template",
    new ResourceTemplate("test://template/{id}/data", { list: undefined }),
    {},
    ({ href }, { id }) => ({ contents: [{ uri: href, text: `Data for ID: ${id}` }] }),
  );
  server.server.setRequestHandler("completion/complete", () => ({ completion: { values: ["paris"] } }));
  current = server;
  return server;
});
