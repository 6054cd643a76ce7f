// FAW verification and round trips, each beside the raw Ed25519 verify rate. Argument: seconds a turn (default 3).
import { generateKeyPairSync, sign, verify } from "node:crypto";
import { draftDelegation, FawIdentity, verifyDocument } from "../dist/index.js";
import { compare, httpClient, load, median, report } from "./support/load.js";
import { startAmbit } from "./support/processes.js";

const seconds = Number(process.argv[2] ?? 3);
const target = "urn:faw:executor";

function verifier(manifests) {
  let identity = FawIdentity.create({}, Date.now() - 60_000);
  while (identity.chain.manifests.length < manifests) identity = identity.rotated(Date.now() - 50_000);
  const input = { kind: "refs", refs: [{ digest: `sha256:${"ab".repeat(32)}`, location: "input.txt" }] };
  const order = {
    target,
    capability: "hash_file",
    input,
    budget: { max_wall_seconds: 60 },
    deadline: Date.now() + 6e5,
  };
  const documents = Array.from({ length: 256 }, () => draftDelegation(order, identity.signer, Date.now()));
  const bytes = documents.map(({ document }) => Buffer.from(JSON.stringify(document)));
  const now = BigInt(Date.now()) * 1_000_000n;
  const verification = { kind: "faw-delegation", trust: identity.chain, now, pinnedAt: now, localNodeId: target };
  return (n) => {
    if (!verifyDocument(bytes[n % 256], verification).ok) throw new Error("A delegation was refused.");
  };
}

const { publicKey, privateKey } = generateKeyPairSync("ed25519");
const message = Buffer.alloc(1100, "a");
const signature = sign(null, message, privateKey);
const raw = () => {
  if (!verify(null, message, publicKey, signature)) throw new Error("A signature was refused.");
};

const rates = await compare({ raw, 1: verifier(1), 100: verifier(100) }, { connections: 1, seconds: seconds / 3 });
const RAW = ["raw Ed25519", rates.raw.rate];
for (const length of [1, 100])
  report(`Full verification, chain of ${length}`, "/s", rates[length].rate, RAW, { atLeast: 0.5 });

const alpha = await startAmbit({ roles: { lead: { allow: ["@delegation"] } }, agents: { bench: { roles: ["lead"] } } });
const beta = await startAmbit({
  roles: { partner: { allow: ["list_capabilities"] } },
  delegation: { capabilities: { look: { action: "list_capabilities" } } },
});
const { invitation } = await alpha.operator.call("invite_peer", { name: "beta", url: beta.url });
await beta.operator.call("add_peer", { name: "alpha", invitation, roles: ["partner"] });
const request = httpClient(alpha.url, { authorization: `Bearer ${await alpha.token("bench")}` });
const body = JSON.stringify({ peer: "beta", capability: "look" });
async function roundTrip() {
  const { text } = await request("/api/actions/delegate", body);
  if (JSON.parse(text).result?.result?.[0]?.peer !== "alpha") throw new Error(text);
}
// The code takes thousands of calls to be fully compiled.
await load(roundTrip, { calls: 10_000, seconds: seconds * 7 });
const turns = [];
for (let turn = 0; turn < 3; turn++) turns.push(await load(roundTrip, { seconds }));
const rawNow = await load(raw, { connections: 1, seconds: seconds / 3 });
const [rate, p50, p99] = ["rate", "p50", "p99"].map((key) => median(turns.map((turn) => turn[key])));
report("Durable round trips over HTTP, 32 in flight", "/s", rate, [RAW[0], rawNow.rate], { atLeast: 0.125 });
console.log(`p50 ${p50.toFixed(1)} ms, p99 ${p99.toFixed(1)} ms`);
await Promise.all([alpha.stop(), beta.stop()]);
process.exit();
