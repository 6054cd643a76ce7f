// tools/call through Ambit, with default settings, beside mcp-proxy and a bare relay. Arguments choose parts by name.
import { join } from "node:path";
import { compare, load, report } from "./support/load.js";
import { ECHO_SERVER, echoCaller, echoConfig, startMcpProxy } from "./support/mcp.js";
import { startAmbit, startServer } from "./support/processes.js";

const PEER = "mcp-proxy";

async function ambitWith(server) {
  const node = await startAmbit(echoConfig(server));
  const token = await node.token("bench");
  return { node, token, tool: await echoCaller(node.url, { token }) };
}

async function besidePeer(measure) {
  const [ambit, peer] = await Promise.all([ambitWith(), startMcpProxy()]);
  await measure(ambit, { process: peer, tool: await echoCaller(peer.url) });
  await Promise.all([ambit.node.stop(), peer.stop()]);
}

const parts = {
  throughput: () =>
    besidePeer(async ({ node, token, tool }, peer) => {
      const modern = await echoCaller(node.url, { token, era: "2026" });
      const rates = await compare(
        { ambit: tool("echo__echo"), peer: peer.tool("echo"), modern: modern("echo__echo") },
        { seconds: 2, warmUp: 2 },
      );
      report("stdio upstream, 32 connections", "calls/s", rates.ambit.rate, [PEER, rates.peer.rate], { atLeast: 2 });
      report("  2026 era", "calls/s", rates.modern.rate, ["2025 era", rates.ambit.rate], { atLeast: 0.8 });
      const underLoad = async (program, call) => (await load(call, { seconds: 1 })) && program.memory();
      const [ours, theirs] = [
        await underLoad(node, tool("echo__echo")),
        await underLoad(peer.process, peer.tool("echo")),
      ];
      report("  memory", "MB", ours, [PEER, theirs], { atMost: 0.5 });
    }),

  async http() {
    const echo = await startServer((port) => [ECHO_SERVER, port]);
    const relay = await startServer((port) => [join(import.meta.dirname, "support/bare-relay.js"), port, echo.url]);
    const { node, tool } = await ambitWith({ url: `${echo.url}/mcp` });
    const rates = await compare(
      { ambit: tool("echo__echo"), relay: (await echoCaller(relay.url))("echo") },
      { seconds: 1.5, warmUp: 2 },
    );
    report("HTTP upstream, 32 connections", "calls/s", rates.ambit.rate, ["bare relay", rates.relay.rate], {
      atLeast: 0.5,
    });
    await Promise.all([node.stop(), relay.stop(), echo.stop()]);
  },

  latency: () =>
    besidePeer(async ({ tool }, peer) => {
      const times = await compare(
        { act: tool("echo__echo"), read: tool("echo__peek"), peer: peer.tool("echo") },
        { connections: 1, seconds: 1, warmUp: 2 },
      );
      report("1 connection, act, median", "ms", times.act.p50, [PEER, times.peer.p50], { atMost: 2 });
      report("1 connection, read, median", "ms", times.read.p50, [PEER, times.peer.p50], { atMost: 1.25 });
    }),

  large: () =>
    besidePeer(async ({ tool }, peer) => {
      for (const [label, bytes] of [
        ["100 KB", 100_000],
        ["5 MB", 5_000_000],
      ]) {
        const times = await compare(
          { ambit: tool("echo__echo", bytes), peer: peer.tool("echo", bytes) },
          { connections: 1, seconds: 1 },
        );
        report(`${label} result, mean`, "ms", 1000 / times.ambit.rate, [PEER, 1000 / times.peer.rate], { atMost: 1 });
      }
    }),

  async million() {
    const { node, tool } = await ambitWith();
    const memory = [];
    for (let tenth = 0; tenth < 10; tenth++) {
      await load(tool("echo__echo"), { calls: 100_000 });
      memory.push(node.memory());
    }
    report("memory after 1,000,000 calls", "MB", memory.at(-1), ["after 100,000", memory[0]], { atMost: 1.1 });
    const empty = await ambitWith();
    const rates = await compare(
      { full: tool("echo__echo"), empty: empty.tool("echo__echo") },
      { seconds: 1.5, warmUp: 2 },
    );
    report("with 2,000,000 log entries", "calls/s", rates.full.rate, ["with a new log", rates.empty.rate], {
      atLeast: 0.9,
    });
    await Promise.all([node.stop(), empty.node.stop()]);
  },
};

const chosen = process.argv.slice(2);
for (const name of chosen.length > 0 ? chosen : Object.keys(parts)) await parts[name]();
process.exit();
