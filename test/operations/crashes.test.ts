import { readFileSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { serveHttp } from "../support/http.ts";
import { fixtureServer } from "../support/mcp.ts";
import { pair } from "../support/peers.ts";
import { initdb, ON_SQLITE, startPostgres } from "../support/postgres.ts";
import { makeProject, refusal, startProject } from "../support/project.ts";

/** Each fault strikes while this many approved calls, and as many delegations, are running. */
const IN_FLIGHT = 3;
const BUDGET = 12;
/** One for each fault, which starts to spend just before it. */
const METERED = ["first", "second", "third"];

const config = {
  roles: {
    staff: { allow: ["s__echo", "s__count"], ask: ["s__until"] },
    partner: { allow: ["s__until", "@capabilities"] },
  },
  agents: {
    coder: { roles: ["staff"] },
    ...Object.fromEntries(METERED.map((name) => [name, { roles: ["staff"], budget: { callsPerDay: BUDGET } }])),
  },
  approvals: { holdSeconds: 0 },
  delegation: { capabilities: { until: { action: "s__until" } } },
};

/** Another organisation's node. Each of its messages reaches all three replicas at once. */
async function startIssuer(replicas) {
  const issuer = await startProject({ config: { delegation: { resendSeconds: 0.3 } }, env: ON_SQLITE });
  const fanOut = await serveHttp(async (request, response) => {
    const body = await buffer(request).catch(() => Buffer.of());
    await Promise.allSettled(replicas.map(({ url }) => fetch(`${url}/faw/messages`, { method: "POST", body })));
    response.writeHead(202).end();
  });
  await pair(issuer, replicas[1], { bName: "cluster", bGives: { trust: "FullTrust", roles: ["partner"] } });
  await issuer.operator.call("pin_manifest", { name: "cluster", address: fanOut.url });
  return issuer;
}

async function wholeLog(node) {
  const all = [];
  for (;;) {
    const page = await node.log({ after: all.length - 1 });
    if (page.length === 0) return all;
    all.push(...page);
  }
}

test.skipIf(!initdb)(
  "three replicas under load keep every promise while they are killed and PostgreSQL crashes",
  async () => {
    const postgres = await startPostgres();
    onTestFinished(postgres.remove);
    const project = makeProject({ files: { calls: "" }, env: { AMBIT_DATABASE_URL: await postgres.newDatabase() } });
    project.configure({ ...config, mcpServers: { s: fixtureServer({ CALLS_FILE: project.path("calls") }) } });
    const replicas = await Promise.all([project.serve(), project.serve(), project.serve()]);
    const survivor = replicas[1];
    const [issuer, coder] = [await startIssuer(replicas), await survivor.agent("coder")];
    const ran = (tool) => readFileSync(project.path("calls"), "utf8").split(`${tool}\n`).length - 1;
    const health = () => Promise.all(replicas.map(async ({ url }) => (await fetch(`${url}/health`)).status));

    let running = true;
    const [loops, acknowledged, overBudget] = [[], [], new Set()];
    /** Repeats a call on every replica until the end. */
    const keepCalling = (token, action, input, pause) => {
      const repeat = async (at) => {
        while (running) {
          const reply = await replicas[at]
            .as(token)
            .request(action, input)
            .catch((error) => error);
          if (!(reply instanceof Error)) acknowledged.push(reply.traceId);
          if (reply.code === "budget_exceeded") return overBudget.add(token);
          await sleep(reply instanceof Error ? 250 : pause);
        }
      };
      loops.push(...[0, 1, 2].map(repeat));
    };
    const faults = [
      async () => {
        await replicas[0].stop("SIGKILL");
        replicas[0] = await project.serve();
      },
      async () => {
        await postgres.crash();
        expect((await refusal(survivor.as(coder.token).call("s__echo"))).status).toBe(503);
        await expect.poll(health).toEqual([503, 503, 503]);
        expect((await fetch(`${survivor.url}/live`)).status).toBe(200);
        await postgres.start();
        await expect.poll(health).toEqual([200, 200, 200]);
      },
      () => replicas[2].stop("SIGKILL"),
    ];
    try {
      keepCalling(coder.token, "s__echo", {}, 10);
      for (const [round, fault] of faults.entries()) {
        const metered = await survivor.agent(METERED[round]);
        for (let n = 0; n < IN_FLIGHT; n++) {
          const input = { file: project.path(`go-${round}`), n };
          const { approvalId: id } = (await refusal(coder.call("s__until", input))).details;
          await survivor.operator.call("approve", { id });
          // Each replica runs one, so whichever is killed dies in a call. The rest then try for the same permit.
          loops.push(
            replicas[n]
              .as(coder.token)
              .call("await_approval", { id })
              .catch(() => {}),
          );
          await expect.poll(() => ran("until")).toBeGreaterThan(2 * (round * IN_FLIGHT + n));
          keepCalling(coder.token, "await_approval", { id }, 1000);
          const order = { peer: "cluster", capability: "until", input, effects: ["external", "destructive"] };
          await issuer.operator.call("delegate", { ...order, waitSeconds: 0 });
          await expect.poll(() => ran("until")).toBe(2 * (round * IN_FLIGHT + n + 1));
        }
        const spentBefore = ran("count");
        keepCalling(metered.token, "s__count", {}, 50);
        await expect.poll(() => ran("count"), { interval: 5 }).toBeGreaterThan(spentBefore);
        await fault();
        project.write(`go-${round}`, "");
        await expect.poll(() => overBudget.has(metered.token)).toBe(true);
      }
      const statuses = async () => (await issuer.operator.call("list_delegations", {})).map(({ status }) => status);
      await expect.poll(statuses, { timeout: 60_000, interval: 250 }).not.toContain("pending");
    } finally {
      running = false;
      await Promise.all(loops);
    }

    const unfinished = (all) => {
      const ids = new Set(all.map(({ id }) => id));
      return all.filter(({ id, outcome }) => outcome === "started" && !ids.has(id.slice(0, 36)));
    };
    await expect.poll(async () => unfinished(await wholeLog(survivor)), { interval: 250 }).toEqual([]);
    const all = await wholeLog(survivor);
    const outcomes = new Map(all.map(({ id, outcome }) => [id, outcome]));
    expect(outcomes.size).toBe(all.length);
    expect(acknowledged.length).toBeGreaterThan(50);
    expect(acknowledged.filter((id) => outcomes.get(id) !== "succeeded")).toEqual([]);
    const started = all.filter(({ outcome }) => outcome === "started");
    const permitsUsed = started.flatMap(({ approval }) => approval ?? []);
    expect(permitsUsed).toEqual([...new Set(permitsUsed)]);
    expect(ran("until")).toBe(2 * IN_FLIGHT * faults.length);
    expect(all.filter(({ outcome, approval }) => outcome === "unknown" && approval).length).toBeGreaterThan(1);
    for (const name of METERED) expect(started.filter(({ agent }) => agent === name)).toHaveLength(BUDGET);
    expect(ran("count")).toBeLessThanOrEqual(BUDGET * METERED.length);
    expect((await project.cli(["log", "verify"])).code).toBe(0);
  },
  120_000,
);
