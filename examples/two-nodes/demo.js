// Two nodes pair, and each reads the other. Run it after a build: node examples/two-nodes/demo.js
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { AmbitClient, startNode } from "ambit";

const state = mkdtempSync(join(tmpdir(), "ambit-two-nodes-"));

async function start(name) {
  const configFile = fileURLToPath(new URL(`${name}/ambit.yaml`, import.meta.url));
  const node = await startNode({
    configFile,
    port: 0,
    env: { AMBIT_HOME: join(state, name), AMBIT_LOG_LEVEL: "error" },
  });
  return { ...node, operator: new AmbitClient({ url: node.url, token: node.operatorToken }) };
}

async function ask(node, agent, question) {
  const { token } = await node.operator.call("issue_token", { agent });
  const { answers } = await new AmbitClient({ url: node.url, token }).call("query_peer_context", { question });
  for (const { peer, targetNodeId, result } of answers) {
    console.log(`${agent} asks "${question}", and ${targetNodeId} at ${peer} answers:`);
    for (const record of result) console.log(`  ${JSON.stringify(record.text ?? record)}`);
  }
}

const [studio, supplier] = [await start("studio"), await start("supplier")];
try {
  const { invitation } = await studio.operator.call("invite_peer", {
    name: "supplier",
    roles: ["partner"],
    url: supplier.url,
  });
  const { fingerprint } = await supplier.operator.call("add_peer", { name: "studio", roles: ["customer"], invitation });
  console.log(`Paired. Fingerprint: ${fingerprint}`);
  await ask(studio, "potter", "celadon");
  await ask(supplier, "clerk", "last firing");
} finally {
  await Promise.all([studio.stop(), supplier.stop()]);
  rmSync(state, { recursive: true });
}
