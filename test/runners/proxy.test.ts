import { expect, test } from "vitest";
import { startWithModel } from "../models/support.ts";

const BODIES = {
  messages: { model: "other", max_tokens: 128_000, stream: true, messages: [{ role: "user", content: "Hi" }] },
  responses: { model: "other", stream: true, input: [{ role: "user", content: "Hi" }] },
};

async function start(script, provider, terms) {
  const started = await startWithModel(script, { provider, model: { clientOutputTokens: 1000 } });
  const token = "made-up-run-token";
  await started.asker({ principal: started.principal, token, ...terms });
  const post = (api, body = BODIES[api]) => started.node.as(token).http(`/api/models/default/v1/${api}`, { body });
  return { ...started, token, post };
}

test.each([
  ["messages", "anthropic", { model: "claude-sonnet-4-5", max_tokens: 1000 }, 0.00267],
  ["responses", "openai", { model: "gpt-5", max_output_tokens: 1000 }, 0.0013],
])("%s requests go out bounded, with the node's key, and are charged as used", async (api, provider, sent, usd) => {
  const reply = { text: "Hello", usage: { input: 1000, cached: 400, output: 50 } };
  const { node, server, token, post } = await start([reply], provider);
  expect(await (await post(api)).text()).toContain("Hello");
  expect(server.requests[0].body).toMatchObject(sent);
  expect(JSON.stringify(server.requests[0].headers)).toContain("made-up-model-key");
  expect(JSON.stringify(server.requests[0].headers)).not.toContain(token);
  expect(await node.log({ action: "model_relay", outcome: "succeeded" })).toMatchObject([
    { agent: "coder", cost: { tokens: 650, usd: expect.closeTo(usd, 8) } },
  ]);
});

test("a long conversation reserves what the provider counted, unless text is slipped into it", async () => {
  const reply = { text: "Hello", usage: { input: 20_000, cached: 20_000, output: 10 } };
  const { post } = await start([reply], "anthropic", { budget: { usd: 0.35 } });
  const ask = (text, input, ...more) => {
    const call = { role: "assistant", content: [{ type: "tool_use", id: "1", name: "read", input }] };
    return post("messages", { ...BODIES.messages, messages: [{ role: "user", content: text }, call, ...more] });
  };
  // Each of these takes $0.30 of the budget until the provider has counted it.
  const [text, more] = ["word ".repeat(16_000), { role: "user", content: "more ".repeat(8000) }];
  expect(await (await ask(text, {})).text()).toContain("Hello");
  expect(await (await ask(text, { cache_control: text })).text()).toContain("budget_exceeded");
  expect(await (await ask(text, {}, more)).text()).toContain("Hello");
});

test("twenty concurrent clients never overspend a shared cap", async () => {
  const reply = { text: "Hello", usage: { input: 100, output: 1000 } };
  const { server, post } = await start([reply], "anthropic", { budget: { usd: 0.1 } });
  const bodies = await Promise.all(Array.from({ length: 20 }, async () => (await post("messages")).text()));
  // Each costs $0.0153, and may cost up to $0.02.
  expect(server.requests).toHaveLength(6);
  expect(bodies.filter((body) => body.includes("budget_exceeded"))).toHaveLength(14);
});

test("a provider's error is passed on without the key and costs nothing; a broken stream costs its ceiling", async () => {
  const script = [
    { status: 429, text: "Slow made-up-model-key", headers: { "retry-after": "7" } },
    { text: "a b", cut: true },
  ];
  const { node, post } = await start(script, "anthropic");
  const response = await post("messages");
  expect([response.status, response.headers.get("retry-after")]).toEqual([429, "7"]);
  expect(await response.text()).toContain("Slow [redacted]");
  expect(await (await post("messages")).text()).not.toContain("message_stop");
  const costs = (await node.log({ action: "model_relay", outcome: "failed" })).map(({ cost }) => cost.usd);
  expect(costs).toEqual([0, expect.closeTo(0.019, 3)]);
});

test.each([
  { tools: [{ type: "web_search_20250305", name: "web_search" }] },
  { mcp_servers: [{ name: "x" }] },
  { messages: [{ role: "user", content: [{ type: "document", source: { type: "url", url: "https://a.example" } }] }] },
])("a request with no ceiling is not sent: %j", async (more) => {
  const { server, post } = await start(["Hi"], "anthropic");
  expect((await (await post("messages", { ...BODIES.messages, ...more })).json()).error.code).toBe("not_metered");
  expect(server.requests).toEqual([]);
});

test("a plain token, or none, cannot use the proxy", async () => {
  const { node, server } = await start(["Hi"], "anthropic");
  const send = (client) => client.http("/api/models/default/v1/messages", { body: BODIES.messages });
  expect((await (await send(await node.agent("coder"))).json()).error.code).toBe("unknown_action");
  expect((await send(node.as("unknown"))).status).toBe(401);
  expect(server.requests).toEqual([]);
});
