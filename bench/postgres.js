// The gateway with its store in PostgreSQL, beside mcp-proxy. Give the URL of an empty database on this machine.
import { readFileSync } from "node:fs";
import pg from "pg";
import { compare, load, report } from "./support/load.js";
import { echoCaller, echoConfig, startMcpProxy } from "./support/mcp.js";
import { startAmbit } from "./support/processes.js";

const [url] = process.argv.slice(2);
if (!url) {
  console.error("Usage: npm run bench -- postgres postgresql://USER@localhost/EMPTY_DATABASE");
  process.exit(2);
}

const [node, peer] = await Promise.all([
  startAmbit(echoConfig(), { env: { AMBIT_DATABASE_URL: url } }),
  startMcpProxy(),
]);
const ambit = (await echoCaller(node.url, { token: await node.token("bench") }))("echo__echo");
const rates = await compare({ ambit, peer: (await echoCaller(peer.url))("echo") }, { seconds: 2, warmUp: 3 });
report("PostgreSQL store, 32 connections", "calls/s", rates.ambit.rate, ["mcp-proxy", rates.peer.rate], { atLeast: 1 });

const database = new pg.Client(url);
await database.connect();
const { rows } = await database.query("select pid from pg_stat_activity");
/** Processor time of the database's processes, in microseconds. Linux counts it in hundredths of a second. */
const processorTime = () =>
  rows
    .flatMap(({ pid }) => readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ").slice(11, 13))
    .reduce((sum, ticks) => sum + ticks * 10_000, 0);
const [calls, before] = [20_000, processorTime()];
await load(ambit, { calls });
const perCall = (processorTime() - before) / calls;
console.log(
  `database time: ${perCall.toFixed(0)} µs a call; one primary saturates at about ${Math.round(1e3 / perCall)},000 calls/s at most (an estimate)`,
);
await node.stop();
process.exit();
