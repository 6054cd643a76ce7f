/**
 * Runs one program inside the operating system's sandbox. The library keeps its rules and its network proxy in
 * globals, so each program gets a process of this kind to itself.
 */
import { spawn } from "node:child_process";
import { once } from "node:events";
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

async function run({ command, args, cwd, home, node, network, filesystem }: SandboxOrder): Promise<number> {
  const linux = process.platform === "linux";
  await SandboxManager.initialize({
    network: {
      allowedDomains: [...(node ? [new URL(node).host] : []), ...network],
      deniedDomains: [],
      allowLocalBinding: !linux,
    },
    filesystem,
  });
  const script = [
    ...(linux && node ? bridgeTo(new URL(node)) : []),
    `export HOME=${quoted(home)} TMPDIR=${quoted(home)}/tmp`,
    `cd ${quoted(cwd)} && exec ${[command, ...args].map(quoted).join(" ")}`,
  ];
  const child = spawn(await SandboxManager.wrapWithSandbox(script.join("\n")), { shell: true, stdio: "inherit" });
  const [code] = (await once(child, "exit")) as [number | null];
  return code ?? 1;
}

try {
  process.exit(await run(JSON.parse(process.argv[2] ?? "") as SandboxOrder));
} catch (error) {
  process.stderr.write(`${messageOf(error)}\n`);
  process.exit(125);
}
