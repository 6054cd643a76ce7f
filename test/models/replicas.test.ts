import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { models } from "../../dist/index.js";
import { initdb, startPostgres } from "../support/postgres.ts";
import { refusal } from "../support/project.ts";
import { heldReplies, hello, startWithModel, stillClock } from "./support.ts";

describe.skipIf(!initdb)("model budgets over replicas", () => {
  let postgres;
  beforeAll(async () => {
    postgres = await startPostgres();
  });
  afterAll(() => postgres?.remove());

  /** One replica has a request in flight, which holds 8,192 tokens and $8.192 and will use almost none of that. */
  async function startWithHold({ budget, modelLimits }) {
    const replies = heldReplies({ text: "Hi", usage: { input: 1, output: 1 } });
    const { now } = stillClock();
    const { node, asker, principal, server, features } = await startWithModel(replies.script, {
      provider: "compatible",
      model: { price: { input: 0, output: 1000 } },
      config: { modelLimits: { usdPerHour: 100, ...modelLimits } },
      env: { AMBIT_DATABASE_URL: await postgres.newDatabase() },
      now,
    });
    const other = (await node.project.start({ now, features })).kernel.use(models);
    const parent = (await asker({ principal, budget })).as.credential;
    const first = node.kernel.use(models).ask(await asker({ parent }), hello);
    await expect.poll(() => server.requests).toHaveLength(1);
    return { node, asker, principal, parent, other, first, replies };
  }

  test.each([{ budget: { tokensPerMinute: 10_000 } }, { budget: { usd: 10 } }, { modelLimits: { usdPerHour: 10 } }])(
    "a request goes once another replica has settled its hold against %j",
    async (limits) => {
      const { node, asker, parent, other, first, replies } = await startWithHold(limits);
      let answer;
      other.ask(await asker({ parent }), hello).then(
        ({ message }) => (answer = message.text),
        ({ code }) => (answer = code),
      );
      await expect.poll(() => node.log({ action: "model_call", outcome: "denied" })).toHaveLength(1);
      replies.release();
      await first;
      await expect.poll(() => answer).toBe("Hi");
    },
  );

  test("a hold against another budget does not put off a refusal", async () => {
    const { asker, principal, other, first, replies } = await startWithHold({ budget: { usd: 10 } });
    const poor = await asker({ principal, budget: { usd: 1 } });
    expect((await refusal(other.ask(poor, hello))).code).toBe("budget_exceeded");
    replies.release();
    await first;
  });
});
