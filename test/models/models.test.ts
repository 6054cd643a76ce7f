import { describe, expect, test } from "vitest";
import { z } from "../../dist/index.js";
import { makeProject, refusal } from "../support/project.ts";
import { heldReplies, hello, startWithModel, stillClock } from "./support.ts";

const used = async (node) =>
  Object.fromEntries((await node.operator.call("list_models")).limits.map(({ name, used }) => [name, used]));

describe.each(["anthropic", "openai", "compatible"])("the %s provider", (provider) => {
  test("streams a reply, and logs the call as its caller's with what it cost", async () => {
    const usage = { input: 1000, cached: 400, output: 50 };
    const { node, server, models, asker } = await startWithModel([{ text: "Good day to you", usage }], { provider });
    const pieces = [];
    const reply = await models.ask({ ...(await asker()), onText: (text) => pieces.push(text) }, hello);
    expect(pieces).toEqual(["Good ", "day ", "to ", "you"]);
    const usd = { anthropic: 0.00267, openai: 0.0013, compatible: 0 }[provider];
    expect(reply).toMatchObject({ message: { text: "Good day to you" }, scripted: false, cost: { tokens: 650 } });
    expect(await used(node)).toEqual({ usdPerHour: usd, tokensPerMinute: 650 });
    expect(JSON.stringify(server.requests[0].headers)).toContain("made-up-model-key");
    expect(await node.log({ action: "model_call" })).toMatchObject([
      { agent: "coder", outcome: "started" },
      { agent: "coder", outcome: "succeeded", cost: { tokens: 650 } },
    ]);
  });

  test("retries a 429, a 5xx and a dropped connection", async () => {
    const script = [
      { status: 429, headers: { "retry-after": "0.01" } },
      { text: "Half of it", cut: true },
    ];
    const { models, asker } = await startWithModel(
      [...script, { status: 503, headers: { "retry-after": "0.01" } }, "Done"],
      { provider },
    );
    const retries = [];
    const reply = await models.ask({ ...(await asker()), onRetry: ({ code }) => retries.push(code) }, hello);
    expect(reply.message.text).toBe("Done");
    expect(retries).toEqual(["model_rate_limited", "model_unavailable", "model_unavailable"]);
  });

  test("the loop's tools are the offered actions, and refusals go back to the model", async () => {
    const calls = [{ name: "look", input: { at: "sky" } }, { name: "crash" }, { name: "look", input: "{broken" }];
    const { models, asker, server, runs } = await startWithModel([{ calls }, "Blue"], { provider });
    expect((await models.runAgent({ ...(await asker()), ...hello })).text).toBe("Blue");
    expect(server.requests[0].tools).toEqual(expect.arrayContaining(["look", "send", "wipe", "whoami"]));
    for (const name of ["crash", "model_call", "approve"]) expect(server.requests[0].tools).not.toContain(name);
    expect(server.requests[1].results.join("\n")).toMatch(/"at":"sky".*\nunknown_action.*\ninvalid_input/);
    expect(runs).toEqual([{ name: "look", at: "sky" }]);
  });
});

test.each([
  [{ status: 500, headers: { "retry-after": "0.01" } }, "model_unavailable", 4],
  [{ status: 401, text: "Bad key made-up-model-key" }, "model_key_refused", 1],
  [{ status: 400 }, "model_rejected", 1],
  [{ text: "No.", finish: "refused" }, "model_refused", 1],
  [{ text: "And th", finish: "truncated" }, "model_truncated", 2],
])("%j ends as %s", async (reply, code, attempts) => {
  const { node, models, asker, server } = await startWithModel([reply]);
  const error = await refusal(models.ask(await asker(), hello));
  expect([error.code, server.requests.length]).toEqual([code, attempts]);
  expect(error.message).not.toContain("made-up-model-key");
  if (reply.status) expect(await used(node)).toEqual({ usdPerHour: 0, tokensPerMinute: 0 });
});

test("a model that never answers times out, and is charged as if it had", async () => {
  const { node, models, asker } = await startWithModel(() => new Promise(() => {}), {
    model: { timeoutSeconds: 0.2, retries: 0 },
  });
  expect((await refusal(models.ask(await asker(), hello))).code).toBe("model_timeout");
  expect((await used(node)).usdPerHour).toBeGreaterThan(0.12);
});

test("malformed JSON goes back to the model with its faults, a bounded number of times", async () => {
  const { models, asker, server } = await startWithModel(["Sure!", '{"n":"x"}', 'Here:\n```json\n{"n":1}\n```', "No"]);
  const ask = async () => models.askJson(await asker(), hello, z.object({ n: z.int() }));
  expect((await ask()).value).toEqual({ n: 1 });
  expect(server.requests[2].last).toContain("expected number");
  expect((await refusal(ask())).code).toBe("model_malformed");
  expect(server.requests).toHaveLength(6);
});

test("with no model there is a clear message, and a scripted one is used only when named", async () => {
  const files = { "replies.yaml": "- when: Hello\n  replies: [{ text: Hi }]\n" };
  const config = { models: { demo: { provider: "scripted", script: "replies.yaml" } } };
  const { models, asker } = await startWithModel([], { files, config });
  expect(await refusal(models.ask(await asker(), hello))).toMatchObject({
    code: "no_model",
    message: expect.stringContaining("ambit secret set"),
  });
  expect(await models.ask(await asker(), { ...hello, model: "demo" })).toMatchObject({
    message: { text: "Hi" },
    model: "scripted",
    scripted: true,
  });
});

test("a mistake in a model's settings or script names its line", async () => {
  const models = { local: { provider: "compatible", model: "m" } };
  expect((await refusal(makeProject({ config: { models } }).start())).message).toMatch(/yaml:3: .*`url` is required/);
  const scripted = { models: { demo: { provider: "scripted", script: "s.yaml" } } };
  const project = makeProject({ config: scripted, files: { "s.yaml": "- replies:\n    - txt: Hi\n" } });
  expect((await refusal(project.start())).message).toMatch(/s.yaml:2: .*"text"/);
});

test("an agent with a plain token cannot spend the key, and no model acts as a person", async () => {
  const { node, models } = await startWithModel(["Hi"]);
  expect((await refusal((await node.agent("coder")).call("model_call", hello))).code).toBe("unknown_action");
  const asOperator = { as: { credential: "operator" }, via: "test", ...hello };
  expect((await refusal(models.runAgent(asOperator))).code).toBe("forbidden");
});

test("the loop waits for a person without spending, and a label from one call counts for the next", async () => {
  const calls = [{ name: "read_labelled", input: { label: "confidential" } }, { name: "send" }];
  const { node, models, asker, server, runs } = await startWithModel([{ calls }, "Sent"]);
  const held = [];
  const running = models.runAgent({ ...(await asker()), ...hello, onHeld: (id) => held.push(id) });
  await expect.poll(() => held).toHaveLength(1);
  expect([server.requests.length, runs.length]).toEqual([1, 1]);
  await node.operator.call("approve", { id: held[0] });
  expect((await running).text).toBe("Sent");
  expect(runs.map(({ name }) => name)).toEqual(["read_labelled", "send"]);
});

test("the loop is bounded, and resumes without repeating a model call or a tool call", async () => {
  const { models, asker, server, runs } = await startWithModel(({ last }) =>
    last.includes("interrupted") ? "Stopped" : { calls: [{ name: "look" }] },
  );
  const messages = [...hello.messages];
  const run = { ...(await asker()), ...hello, maxTurns: 2, onMessage: (message) => messages.push(message) };
  expect((await refusal(models.runAgent(run))).code).toBe("too_many_turns");
  const resumed = await models.runAgent({ ...(await asker()), messages: messages.slice(0, -1) });
  expect([resumed.text, server.requests.length, runs.length]).toEqual(["Stopped", 3, 2]);
});

test.each([
  ["anthropic", "usd", 0.5],
  ["compatible", "tokens", 40_000],
])("twenty concurrent runs on the %s provider never overspend a shared cap of %s", async (provider, meter, cap) => {
  let [flying, most] = [0, 0];
  const { node, models, asker, principal } = await startWithModel(
    async ({ body }) => {
      most = Math.max(most, ++flying);
      await new Promise((resolve) => setTimeout(resolve, 10));
      flying--;
      return { calls: [{ name: "look" }], usage: { input: 300, output: body.max_tokens } };
    },
    { provider, model: { maxOutputTokens: 500 }, config: { modelLimits: { callsAtOnce: 4 } } },
  );
  const parent = (await asker({ principal, budget: { [meter]: cap } })).as.credential;
  const ends = await Promise.all(
    Array.from({ length: 20 }, async () => refusal(models.runAgent({ ...(await asker({ parent })), ...hello }))),
  );
  expect(new Set(ends.map(({ code }) => code))).toEqual(new Set(["budget_exceeded"]));
  const spent = (await node.log({ action: "model_call" })).reduce((sum, { cost }) => sum + (cost?.[meter] ?? 0), 0);
  expect(spent).toBeLessThanOrEqual(cap);
  expect(spent).toBeGreaterThan(cap * 0.8);
  expect(most).toBeLessThanOrEqual(4);
});

/** A node with a still clock, whose provider answers only once the test has counted the requests in flight. */
async function startAtRate(provider, config) {
  const clock = stillClock();
  let replies;
  const { node, models, asker, server } = await startWithModel(() => replies.script(), {
    provider,
    config,
    now: clock.now,
  });
  let asked = 0;
  /** Resolves once just so many requests have been sent, and each other one has had its turn to be. */
  const expectSent = async (count) => {
    await expect.poll(() => server.requests.length).toBeGreaterThanOrEqual(count);
    // Each call in the line takes one commit to try for the rate.
    for (let turn = 0; turn < asked; turn++) await node.kernel.commit(() => {});
    expect(server.requests).toHaveLength(count);
  };
  /** Sends these prompts at once, each from its own run. Resolves once the gate has admitted them all. */
  const askAll = async (prompts, usage) => {
    replies = heldReplies({ text: "Hi", usage });
    const answers = [];
    const ended = Promise.all(prompts.map(async (prompt) => answers.push(await models.ask(await asker(), prompt))));
    asked += prompts.length;
    await expect.poll(() => node.log({ action: "model_call", outcome: "started" })).toHaveLength(asked);
    return { answers, ended, release: replies.release };
  };
  /** Checks that the prompts go one at a time, and that only so many go before the minute is over. */
  const expectInTurn = async (prompts, usage, inOneMinute) => {
    const before = server.requests.length;
    const { answers, ended, release } = await askAll(prompts, usage);
    await expectSent(before + 1);
    release();
    await expect.poll(() => answers.length).toBeGreaterThanOrEqual(inOneMinute);
    await expectSent(before + inOneMinute);
    const uncached = usage.input - (usage.cached ?? 0) + usage.output;
    expect((await used(node)).tokensPerMinute).toBe(inOneMinute * uncached);
    if (inOneMinute < prompts.length) clock.advance(62_000);
    await ended;
    expect(server.requests).toHaveLength(before + prompts.length);
  };
  return { clock, askAll, expectSent, expectInTurn };
}

const saying = (...texts) => ({ messages: texts.map((text) => ({ role: "user", text })) });

test("an unpriced model waits at the node's token rate until the window has room", async () => {
  const { expectInTurn } = await startAtRate("compatible", { modelLimits: { tokensPerMinute: 1000 } });
  await expectInTurn([hello, hello], { input: 900, output: 100 }, 1);
});

test("large requests in flight together do not pass the node's token rate", async () => {
  const { expectInTurn } = await startAtRate("compatible");
  await expectInTurn(Array(3).fill(saying("word ".repeat(28_000))), { input: 40_000, output: 1 }, 2);
});

test("text with a token to each byte does not pass the rate", async () => {
  const { expectInTurn } = await startAtRate("compatible");
  const dense = ["1", "2"].map((digit) => saying(digit.repeat(60_000)));
  await expectInTurn(dense, { input: 60_000, output: 1 }, 1);
});

test("long conversations go side by side while they are cached, and in turn once the cache has lapsed", async () => {
  const { clock, askAll, expectSent, expectInTurn } = await startAtRate("openai");
  const turns = (...more) => ["one ", "two "].map((word) => saying(word.repeat(60_000), ...more));
  const cached = { input: 60_000, cached: 59_000, output: 1 };
  await expectInTurn(turns(), cached, 2);
  const { ended, release } = await askAll(turns("More"), cached);
  await expectSent(4);
  release();
  await ended;
  clock.advance(600_000);
  await expectInTurn(turns("More", "More"), { input: 60_000, output: 1 }, 1);
});

test("a dollar cap binds a hosted model that the price table does not know", async () => {
  const { models, asker, server } = await startWithModel(["Hi"], {
    model: { model: "next-years-model" },
    config: { modelLimits: { usdPerHour: 0.01 } },
  });
  expect((await refusal(models.ask(await asker(), hello))).code).toBe("budget_exceeded");
  expect(server.requests).toEqual([]);
});
