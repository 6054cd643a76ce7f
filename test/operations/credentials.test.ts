import { expect, test } from "vitest";
import { onBothStores } from "../support/postgres.ts";
import { makeProject, movableClock, refusal } from "../support/project.ts";

const DAY = 86_400_000;
const config = { agents: { coder: {} } };

onBothStores("credentials that have ended", (storeEnv) => {
  test("are deleted after 30 days, unless that would bring a run back", async () => {
    const project = makeProject({ config, env: await storeEnv() });
    const clock = movableClock();
    const start = () => project.start({ now: clock.now });
    const first = await start();
    const [live, revoked, recent] = [
      await first.agent("coder"),
      await first.agent("coder"),
      await first.agent("coder"),
    ];
    const expired = await first.agent("coder", { expiresInSeconds: 60 });
    const conversation = await first.operator.call("open_run", { agent: "coder", key: "conversation" });
    for (const { id } of [revoked, conversation]) await first.operator.call("revoke_token", { id });
    clock.advance(29 * DAY);
    await first.operator.call("revoke_token", { id: recent.id });
    await first.stop();
    clock.advance(2 * DAY);

    const second = await start();
    const rows = await second.kernel.store.db
      .selectFrom("credentials")
      .where("agent", "=", "coder")
      .select("id")
      .execute();
    expect(rows.map(({ id }) => id).sort()).toEqual([live.id, recent.id, conversation.id].sort());
    await second.as(live.token).call("whoami");
    await second.operator.call("open_run", { agent: "coder", key: "conversation" });
    for (const { token } of [revoked, expired, conversation])
      expect((await refusal(second.as(token).call("whoami"))).status).toBe(401);
    expect((await project.cli(["log", "verify"])).code).toBe(0);
  });
});
