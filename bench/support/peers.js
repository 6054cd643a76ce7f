// Other nodes for a scenario's own to talk to.
import { startAmbit } from "./processes.js";

let running = [];

/** Starts a node for each name and pairs it with `node`. Each gives the other the role `partner`. Ends earlier ones. */
export async function startPeers(node, names, config, options) {
  await Promise.all(running.map((peer) => peer.stop()));
  running = [];
  for (const name of names) {
    const peer = await startAmbit({ name, roles: { partner: {} }, ...config }, options);
    const { invitation } = await node.operator.call("invite_peer", { name, url: peer.url, roles: ["partner"] });
    await peer.operator.call("add_peer", { name: "home", invitation, roles: ["partner"] });
    running.push(peer);
  }
  return running;
}

const GLAZES = ["celadon", "tenmoku", "shino", "oribe", "chün", "ash", "copper red", "天目"];
export const glazeOf = (n) => GLAZES[n % GLAZES.length];

/** Made-up documents of about 2 KB, as files below `docs`. */
export function glazeSheets(count) {
  const sheet = (n) =>
    `# Batch ${n}: ${glazeOf(n)}\n\n${`Fire ${glazeOf(n)} to cone ${6 + (n % 5)}, and hold it for ${n % 60} minutes. `.repeat(30)}\n`;
  return Object.fromEntries(Array.from({ length: count }, (_, n) => [`docs/batch-${n}.md`, sheet(n)]));
}
