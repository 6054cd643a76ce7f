// What a node pays for each type of channel. The service is a loopback address that refuses every token.
import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { startAmbit } from "./support/processes.js";

const rounds = Number(process.argv[2] ?? 5);
const server = createServer((_, response) => response.writeHead(401).end()).listen(0, "127.0.0.1");
await once(server, "listening");
const { port } = server.address();
const [url, token, mail] = [`http://127.0.0.1:${port}`, "made-up", { host: "127.0.0.1", port, tls: "none" }];
const CASES = {
  none: undefined,
  slack: { botToken: token, appToken: token, apiUrl: url },
  discord: { token, apiUrl: url },
  matrix: { token, homeserver: url },
  email: { address: "node@example.org", password: token, imap: mail, smtp: mail },
};
const median = (values) => values.sort((a, b) => a - b)[values.length >> 1].toFixed(0);

for (const [type, settings] of Object.entries(CASES)) {
  const [ready, memory] = [[], []];
  for (let round = 0; round < rounds; round++) {
    const node = await startAmbit({ channels: settings && { chat: { type, ...settings } } });
    await sleep(500);
    ready.push(node.readyMs);
    memory.push(node.memory());
    await node.stop();
  }
  console.log(`${type}: ready in ${median(ready)} ms, ${median(memory)} MB`);
}
process.exit();
