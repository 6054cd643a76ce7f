import { once } from "node:events";
import { connect, createServer } from "node:net";
import { onTestFinished } from "vitest";

/**
 * A relay in front of a node, which can be cut. Its port outlasts the node's restarts, whereas another test may be
 * given the node's own as soon as it is free. `urlOf` may give nothing while the node is down.
 */
export async function cable(urlOf) {
  const sockets = new Set();
  let up = true;
  const server = createServer((near) => {
    if (!up || !urlOf()) return near.destroy();
    const far = connect(new URL(urlOf()).port, "127.0.0.1");
    for (const [one, other] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(one);
      one
        .on("error", () => {})
        .on("close", () => other.destroy())
        .pipe(other);
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const set = (state) => {
    up = state;
    if (!up) for (const socket of sockets) socket.destroy();
  };
  onTestFinished(() => {
    set(false);
    server.close();
  });
  return { url: `http://127.0.0.1:${server.address().port}`, set };
}
