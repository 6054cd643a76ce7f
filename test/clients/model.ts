/** A scripted model that speaks the Anthropic Messages and OpenAI Responses streams, for driving real clients. */
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";

const asText = (content) =>
  typeof content === "string" ? content : (content ?? []).map((part) => part.text ?? "").join("\n");

function anthropic(body, next) {
  const last = body.messages.findLast(({ role }) => role === "user").content;
  const result = Array.isArray(last) ? last.find(({ type }) => type === "tool_result") : undefined;
  // Side requests, such as for a title or a summary, offer no tools.
  const step = body.tools?.length ? next(result && asText(result.content)) : undefined;
  const usage = { input_tokens: 10, output_tokens: 5 };
  const [block, delta] = step?.tool
    ? [
        { type: "tool_use", id: `toolu_${crypto.randomUUID()}`, name: step.tool, input: {} },
        { type: "input_json_delta", partial_json: JSON.stringify(step.input ?? {}) },
      ]
    : [
        { type: "text", text: "" },
        { type: "text_delta", text: step?.say ?? "Done." },
      ];
  const message = { id: `msg_${crypto.randomUUID()}`, type: "message", role: "assistant", model: body.model };
  return [
    { type: "message_start", message: { ...message, content: [], usage } },
    { type: "content_block_start", index: 0, content_block: block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: step?.tool ? "tool_use" : "end_turn" }, usage },
    { type: "message_stop" },
  ];
}

function openai(body, next) {
  const last = body.input.findLast(({ type, role }) => type === "custom_tool_call_output" || role === "user");
  const step = next(last.output && asText(last.output));
  const id = crypto.randomUUID();
  // Codex's default model calls tools from JavaScript.
  const script = `// @exec: {"yield_time_ms": 60000}\ntext(await tools.${step?.tool}(${JSON.stringify(step?.input ?? {})}))`;
  const item = step?.tool
    ? { type: "custom_tool_call", call_id: `call_${id}`, name: "exec", input: script }
    : { type: "message", role: "assistant", content: [{ type: "output_text", text: step?.say ?? "Done." }] };
  const usage = { input_tokens: 10, output_tokens: 5, total_tokens: 15 };
  return [
    { type: "response.created", response: { id } },
    { type: "response.output_item.done", item },
    { type: "response.completed", response: { id, usage } },
  ];
}

/**
 * Answers each request with the next of `steps`, `{tool, input}` or `{say}`, and with "Done." after the last.
 * `results` collects what each tool call gave back to the model. Push more steps for a resumed conversation.
 */
export async function startModel(steps) {
  const results = [];
  const next = (result) => {
    if (result !== undefined) results.push(result);
    return steps.shift();
  };
  const server = createServer(async (request, response) => {
    const body = await text(request);
    const speak = { "/v1/messages": anthropic, "/v1/responses": openai }[request.url.split("?")[0]];
    if (!speak || !body) return response.writeHead(404).end();
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const event of speak(JSON.parse(body), next))
      response.write(`event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
    response.end();
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, steps, results };
}
