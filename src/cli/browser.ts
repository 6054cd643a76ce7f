/** A link to log in with is a secret, and every account on the machine can read a browser's command line. */
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import { endianness } from "node:os";
import { hasTerminal } from "./output.ts";

/** Long enough for a browser's cold start. */
const WAIT_MS = 60_000;
const ESTABLISHED = "01";
const REFUSAL = "This address is only for the account that ran ambit. Use the link that the command printed.\n";

/** A loopback port as /proc/net/tcp spells it. */
const procAddress = (port = 0): string =>
  `${endianness() === "LE" ? "0100007F" : "7F000001"}:${port.toString(16).toUpperCase().padStart(4, "0")}`;

/** Whether the kernel lists the other end as this account's. Root counts too, since it can read the keys anyway. */
async function isFromThisAccount({ remotePort, localPort }: Socket): Promise<boolean> {
  const otherEnd = ` ${procAddress(remotePort)} ${procAddress(localPort)} ${ESTABLISHED} `;
  const rows = (await readFile("/proc/net/tcp", "utf8").catch(() => "")).split("\n");
  const row = rows.find((each) => each.includes(otherEnd));
  return [0, process.geteuid?.()].includes(Number(row?.trim().split(/\s+/)[7]));
}

/**
 * Gives the browser an address that redirects once, and only for this account. A private file would not do: snap and
 * flatpak browsers cannot read every folder, and the program that opens `.html` files may be an editor.
 */
async function openByRedirect(url: string): Promise<() => void> {
  // The path keeps out web pages, whose requests are this account's too.
  const path = `/${randomUUID()}`;
  const server = createServer(async (request, response) => {
    if (request.url === path && (await isFromThisAccount(request.socket)))
      response.writeHead(303, { location: url, "cache-control": "no-store" }).end(stop);
    else response.writeHead(403, { "content-type": "text/plain" }).end(REFUSAL);
  });
  const stop = (): void => server.close().closeAllConnections();
  await once(server.listen(0, "127.0.0.1"), "listening");
  setTimeout(stop, WAIT_MS).unref();
  const { port } = server.address() as AddressInfo;
  spawn("xdg-open", [`http://127.0.0.1:${port}${path}`], { stdio: "ignore", detached: true })
    .on("error", stop)
    .on("exit", (code) => code === 0 || stop())
    .unref();
  return stop;
}

function openByAppleScript(url: string): void {
  const { stdin } = spawn("osascript", { stdio: ["pipe", "ignore", "ignore"] }).on("error", () => {});
  stdin.on("error", () => {}).end(`open location ${JSON.stringify(url)}\n`);
}

/**
 * Opens a link for the person at the terminal. Callers print it too, since there may be no browser here. The command
 * may then stay until the browser has come for the link; the function that this gives ends that wait.
 */
export async function openInBrowser(url: string): Promise<(() => void) | undefined> {
  if (!hasTerminal()) return;
  if (process.platform !== "darwin") return openByRedirect(new URL(url).href);
  openByAppleScript(url);
}
