/** A `Wrapper`'s process. Its argument lists the allowed hosts, and it answers each line of input with one of output. */
import { createInterface } from "node:readline";
import { SandboxManager } from "@anthropic-ai/sandbox-runtime";
import { messageOf } from "../../../protocols/problem.ts";
import type { SandboxOrder } from "./sandbox.ts";

const quoted = (word: string): string => `'${word.replaceAll("'", "'\\''")}'`;

/** On Linux the sandbox has a loopback of its own. This makes the node's port there lead to the node, by the proxy. */
function bridgeTo({ hostname, port }: URL): string[] {
  const listening = `grep -q :${Number(port).toString(16).toUpperCase().padStart(4, "0")} /proc/net/tcp`;
  const proxy = `PROXY:127.0.0.1:${hostname}:${port},proxyport=3128,proxyauth=$login`;
  return [
    "login=${HTTP_PROXY#http://}; login=${login%@*}",
    `socat TCP4-LISTEN:${port},fork,reuseaddr "${proxy}" </dev/null >/dev/null 2>&1 &`,
    `for _ in {1..400}; do ${listening} && grep -q :0C38 /proc/net/tcp && break; sleep 0.01; done`,
  ];
}

const linux = process.platform === "linux";

function wrap({ command, args, cwd, home, node, filesystem }: SandboxOrder): Promise<string> {
  const script = [
    ...(linux && node ? bridgeTo(new URL(node)) : []),
    `export HOME=${quoted(home)} TMPDIR=${quoted(home)}/tmp`,
    `cd ${quoted(cwd)} && exec ${[command, ...args].map(quoted).join(" ")}`,
  ];
  return SandboxManager.wrapWithSandbox(script.join("\n"), undefined, { filesystem });
}

try {
  await SandboxManager.initialize({
    network: { allowedDomains: JSON.parse(process.argv[2] ?? ""), deniedDomains: [], allowLocalBinding: !linux },
    filesystem: { denyRead: [], allowWrite: [], denyWrite: [] },
  });
  for await (const order of createInterface(process.stdin)) {
    const reply = await wrap(JSON.parse(order)).then(
      (line) => ({ line }),
      (error: unknown) => ({ error: messageOf(error) }),
    );
    process.stdout.write(`${JSON.stringify(reply)}\n`);
  }
} catch (error) {
  process.stderr.write(`${messageOf(error)}\n`);
}
process.exit();
