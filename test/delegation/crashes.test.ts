import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { AmbitClient } from "../../dist/index.js";
import { serveHttp } from "../support/http.ts";
import { pair } from "../support/peers.ts";
import { makeProject } from "../support/project.ts";

const SEED = Number(process.env.AMBIT_TEST_SEED ?? 1);
const JOBS_EACH = 25;

function processNode(name, next, previous, marks) {
  const capabilities = {
    mark: { action: "mark" },
    [`via_${previous}`]: { action: "mark" },
    [`via_${name}`]: { forward: next },
  };
  const roles = { partner: { allow: ["mark", "@capabilities"] } };
  const project = makeProject({ config: { roles, delegation: { capabilities, resendSeconds: 0.2, graceSeconds: 2 } } });
  let child;
  const kill = () => {
    // Another test's server may be given its port.
    node.url = undefined;
    return child.kill("SIGKILL") ? once(child, "exit") : undefined;
  };
  const node = {
    name,
    async start() {
      const options = {
        cwd: project.folder,
        env: { ...project.env, MARKS_FILE: marks },
        stdio: ["ignore", "pipe", "inherit"],
      };
      child = spawn(process.execPath, [join(import.meta.dirname, "crash-node.js")], options);
      const { url, token } = JSON.parse((await once(createInterface(child.stdout), "line"))[0]);
      return Object.assign(node, { url, operator: new AmbitClient({ url, token }) });
    },
    up: Promise.resolve(),
    crash() {
      node.up = node.up.then(kill).then(node.start);
    },
  };
  onTestFinished(() => node.up.then(kill));
  return node.start();
}

test("with messages lost, repeated and reordered and nodes killed, no attempt runs twice and each ends once", {
  timeout: 150_000,
}, async () => {
  const marks = makeProject({ files: { marks: "" } }).path("marks");
  const names = ["alpha", "beta", "gamma"];
  const nodes = await Promise.all(
    names.map((name, n) => processNode(name, names[(n + 1) % 3], names[(n + 2) % 3], marks)),
  );
  const dice = fc.sample(fc.noBias(fc.nat(99)), { seed: SEED, numRuns: 5000 });
  const counts = { messages: 0, lost: 0, answerLost: 0, repeated: 0, kills: 0 };
  const killAt = new Map([0, 1, 2, 0, 1, 2].map((victim, n) => [10 + 30 * n + (dice[n] % 20), nodes[victim]]));
  const receiptsSeen = new Map();
  const watch = (text) => {
    const parsed = text.startsWith("{") ? JSON.parse(text) : {};
    const { kind, body, signature } = parsed.document ?? parsed;
    if (kind === "faw-receipt")
      receiptsSeen.set(body.attempt_id, (receiptsSeen.get(body.attempt_id) ?? new Set()).add(signature.value));
  };

  // Every message between the nodes passes through here.
  const network = await serveHttp(async (request, response) => {
    const body = await buffer(request).catch(() => Buffer.of());
    const number = counts.messages++;
    const [fate, delay] = [dice[(2 * number) % 5000], dice[(2 * number + 1) % 5000]];
    watch(body.toString());
    if (killAt.has(number)) counts.kills++;
    killAt.get(number)?.crash();
    const deliver = async (ms) => {
      await sleep(ms);
      // Half of the receipts must find their own way back.
      const headers = delay % 2 ? { prefer: "wait=2" } : {};
      const reply = await fetch(`${nodes[request.url.slice(1)].url}/faw/messages`, { method: "POST", body, headers });
      const text = await reply.text();
      watch(text);
      return { status: reply.status, text };
    };
    if (fate < 20) {
      counts.lost++;
      return response.writeHead(202).end();
    }
    if (fate >= 70) {
      counts.repeated++;
      deliver(fate % 2 ? delay : 5 * delay).catch(() => {});
    }
    const reply = await deliver(delay).catch(() => undefined);
    if (fate < 35) counts.answerLost++;
    if (reply && fate >= 35) response.writeHead(reply.status).end(reply.text);
    else response.destroy();
  });
  for (const [n, node] of nodes.entries()) {
    const [next, terms] = [nodes[(n + 1) % 3], { roles: ["partner"] }];
    await pair(node, next, { aName: node.name, bName: next.name, aGives: terms, bGives: terms });
    await node.operator.call("pin_manifest", { name: next.name, address: `${network.url}/${(n + 1) % 3}` });
    await next.operator.call("pin_manifest", { name: node.name, address: `${network.url}/${n}` });
  }

  const issued = new Map();
  await Promise.all(
    nodes.map(async (node, n) => {
      for (let count = 0; count < JOBS_EACH; count++) {
        const job = `${node.name}-${count}`;
        const order = {
          peer: names[(n + 1) % 3],
          capability: count % 3 ? "mark" : `via_${names[(n + 1) % 3]}`,
          input: { job },
          effects: ["external"],
        };
        await node.up;
        // A node may die under this call, and then may or may not have stored the attempt.
        const outcome = await node.operator
          .call("delegate", { ...order, timeoutSeconds: count % 8 ? 8 : 0.3, waitSeconds: 0 })
          .catch(() => {});
        if (outcome) issued.set(outcome.attemptId, job);
        await sleep(30);
      }
    }),
  );
  const attempts = async () => {
    await Promise.all(nodes.map(({ up }) => up));
    return (await Promise.all(nodes.map(({ operator }) => operator.call("list_delegations", { limit: 1000 })))).flat();
  };
  await expect
    .poll(async () => (await attempts()).filter(({ status }) => status === "pending"), {
      timeout: 120_000,
      interval: 250,
    })
    .toEqual([]);

  killAt.clear();
  const all = await attempts();
  const ours = all.filter(({ direction }) => direction === "issued");
  const ran = readFileSync(marks, "utf8").trim().split("\n");
  const accepted = (
    await Promise.all(nodes.map(({ operator }) => operator.call("list_log", { action: "faw_receive", limit: 5000 })))
  )
    .flat()
    .filter(({ detail, outcome }) => detail.receipt && outcome === "succeeded");
  expect(ran).toEqual([...new Set(ran)]);
  expect(ours.map(({ attemptId }) => attemptId)).toEqual(expect.arrayContaining([...issued.keys()]));
  for (const { attemptId, status, hasReceipt } of ours) {
    expect(accepted.filter(({ detail }) => detail.attempt === attemptId)).toHaveLength(hasReceipt ? 1 : 0);
    const executed = all.find((each) => each.direction === "received" && each.attemptId === attemptId);
    expect(status).toBe(hasReceipt ? executed.status : "timed_out");
    if (status === "succeeded" && issued.has(attemptId)) expect(ran).toContain(issued.get(attemptId));
  }
  for (const signatures of receiptsSeen.values()) expect(signatures.size).toBe(1);
  expect(Math.min(counts.lost, counts.answerLost, counts.repeated, counts.kills - 2)).toBeGreaterThan(0);
  expect(ours.some(({ status }) => status === "succeeded")).toBe(true);
  if (process.env.AMBIT_TEST_VERBOSE)
    console.log(
      counts,
      ours
        .map(({ status, failure }) => failure?.code ?? status)
        .reduce((sum, key) => Object.assign(sum, { [key]: (sum[key] ?? 0) + 1 }), {}),
    );
});
