/** A scripted model on loopback. It speaks Anthropic's Messages API and OpenAI's Chat Completions and Responses APIs. */
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { unlessAborted } from "./http.ts";

const textOf = (content) =>
  typeof content === "string"
    ? content
    : (content ?? []).map((part) => part.text ?? textOf(part.content ?? part.output)).join("\n");

/** What a script is told of a request, the same for each API. */
function describe(path, headers, body) {
  const all = body.messages ?? body.input ?? [];
  const isSystem = ({ role }) => role === "system" || role === "developer";
  const isResult = ({ role, type, content }) =>
    role === "tool" || type?.endsWith("_output") || content?.some?.((part) => part.type === "tool_result");
  const messages = all.filter((message) => !isSystem(message));
  const said = (message) => textOf(message.content ?? message.output);
  return {
    path,
    headers,
    body,
    system: [textOf(body.system ?? body.instructions), ...all.filter(isSystem).map(said)].join("\n").trim(),
    /** All that users said. */
    prompt: messages
      .filter((message) => message.role === "user" && !isResult(message))
      .map(said)
      .join("\n"),
    last: messages.length > 0 ? said(messages.at(-1)) : "",
    results: messages.filter(isResult).map(said),
    /** How many replies the conversation already holds. */
    turn: messages.filter(({ role, type }) => role === "assistant" || type?.endsWith("_call")).length,
    tools: (body.tools ?? []).map((tool) => tool.name ?? tool.function?.name),
  };
}

const pieces = (text) => text.match(/\s*\S+\s*|\s+/g) ?? [];

function* anthropicEvents({ id, text, calls, usage, finish }, model) {
  const counts = { input_tokens: usage.input - usage.cached, cache_read_input_tokens: usage.cached, output_tokens: 1 };
  yield {
    type: "message_start",
    message: { id, type: "message", role: "assistant", model, content: [], usage: counts },
  };
  const blocks = calls.map(({ id, name, json }) => [
    { type: "tool_use", id, name, input: {} },
    [{ type: "input_json_delta", partial_json: json }],
  ]);
  if (text) blocks.unshift([{ type: "text", text: "" }, pieces(text).map((text) => ({ type: "text_delta", text }))]);
  for (const [index, [content_block, deltas]] of blocks.entries()) {
    yield { type: "content_block_start", index, content_block };
    for (const delta of deltas) yield { type: "content_block_delta", index, delta };
    yield { type: "content_block_stop", index };
  }
  const stop_reason = { truncated: "max_tokens", refused: "refusal" }[finish] ?? (calls[0] ? "tool_use" : "end_turn");
  yield { type: "message_delta", delta: { stop_reason, stop_sequence: null }, usage: { output_tokens: usage.output } };
  yield { type: "message_stop" };
}

function* chatEvents({ id, text, calls, usage, finish }, model) {
  const chunk = (delta, finish_reason = null) => ({ id, model, choices: [{ index: 0, delta, finish_reason }] });
  yield chunk({ role: "assistant" });
  for (const content of pieces(text)) yield chunk({ content });
  for (const [index, { id, name, json }] of calls.entries()) {
    yield chunk({ tool_calls: [{ index, id, type: "function", function: { name, arguments: json } }] });
  }
  yield chunk({}, { truncated: "length", refused: "content_filter" }[finish] ?? (calls[0] ? "tool_calls" : "stop"));
  const details = { cached_tokens: usage.cached };
  const counts = { prompt_tokens: usage.input, completion_tokens: usage.output, prompt_tokens_details: details };
  yield { id, model, choices: [], usage: counts };
}

function* responseEvents({ id, text, calls, usage }, model) {
  yield { type: "response.created", response: { id, model } };
  const items = calls.map(({ id: call_id, name, input, json }) =>
    typeof input === "string"
      ? { type: "custom_tool_call", call_id, name, input }
      : { type: "function_call", call_id, name, arguments: json },
  );
  if (text) items.unshift({ type: "message", role: "assistant", id, content: [{ type: "output_text", text }] });
  for (const item of items) yield { type: "response.output_item.done", item };
  const counts = {
    input_tokens: usage.input,
    input_tokens_details: { cached_tokens: usage.cached },
    output_tokens: usage.output,
    total_tokens: usage.input + usage.output,
  };
  yield { type: "response.completed", response: { id, model, usage: counts } };
}

const APIS = { "/v1/messages": anthropicEvents, "/v1/chat/completions": chatEvents, "/v1/responses": responseEvents };

/**
 * `script` is a list of replies, given in order with the last one repeating, or a function (which may be async) from
 * a request to a reply. A reply is its text, or any of:
 * `{ text, json, calls: [{ name, input }], usage: { input, output, cached }, finish: "truncated" | "refused" }`,
 * `{ status, headers }` for an HTTP error, and `{ cut: true }` to drop the connection halfway.
 */
export async function startModelServer(script, { cleanUp = onTestFinished } = {}) {
  const requests = [];
  const answer = async (incoming, response) => {
    const path = incoming.url.split("?")[0];
    if (incoming.method !== "POST" || !APIS[path]) return response.writeHead(404).end();
    const request = describe(path, incoming.headers, await json(incoming));
    const count = requests.push(request);
    const given = Array.isArray(script) ? (script[count - 1] ?? script.at(-1)) : await script(request);
    const reply = typeof given === "string" ? { text: given } : given;
    if (reply.status) {
      const error = { type: "api_error", message: reply.text ?? `Scripted ${reply.status}` };
      response.writeHead(reply.status, { "content-type": "application/json", ...reply.headers });
      return response.end(JSON.stringify({ type: "error", error }));
    }
    const calls = (reply.calls ?? []).map(({ name, input = {} }, at) => ({
      id: `call_${count}_${at}`,
      name,
      input,
      json: typeof input === "string" ? input : JSON.stringify(input),
    }));
    const text = reply.json === undefined ? (reply.text ?? "") : JSON.stringify(reply.json);
    const usage = { input: 100, output: 20, cached: 0, ...reply.usage };
    const events = [...APIS[path]({ ...reply, id: `msg_${count}`, text, calls, usage }, request.body.model)];
    const frames = events.map(
      (event) => `${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`,
    );
    response.writeHead(200, { "content-type": "text/event-stream" });
    if (reply.cut) return response.write(frames.slice(0, -2).join(""), () => response.destroy());
    response.end(frames.join("") + (APIS[path] === chatEvents ? "data: [DONE]\n\n" : ""));
  };
  const server = createServer(unlessAborted(answer));
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanUp(() => void server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}/v1`;
  const names = { anthropic: "claude-sonnet-4-5", openai: "gpt-5", compatible: "local-model" };
  return {
    url,
    requests,
    /** An entry for `models:` that points here. The compatible one has no price. */
    model: (provider = "anthropic", more = {}) => ({
      provider,
      model: names[provider],
      url,
      apiKey: "made-up-model-key",
      ...more,
    }),
  };
}
