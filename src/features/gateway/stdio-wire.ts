import { resolve } from "node:path";
import type { Transport } from "@modelcontextprotocol/client";
import { waitAtMost } from "../../platform/waiting.ts";
import { lineSplitter, type Message } from "../../protocols/mcp.ts";
import { parseMessage } from "./message.ts";
import { expand, expandAll, type Target, type Wire, WireError, type WireEvents } from "./wire.ts";

const STDERR_KEPT = 600;

export function stdioWire(target: Target, events: WireEvents): Wire {
  const { settings, folder, root = folder, logger } = target;
  const command = expand(target, settings.command ?? "");
  const child = target.processes.spawn(
    command.includes("/") ? resolve(folder, command) : command,
    settings.args.map((argument) => expand(target, argument)),
    { cwd: resolve(root, expand(target, settings.cwd ?? ".")), env: expandAll(target, settings.env) },
  );
  const { stdin, stdout, stderr } = child.process;
  let said = "";
  stderr.setEncoding("utf8").on("data", (text: string) => {
    said = target.secrets.redact(said + text).slice(-STDERR_KEPT);
    logger?.debug({ server: target.name, text }, "A server wrote to standard error");
  });
  // Requests that were admitted in one commit share one write.
  let unsent = "";
  const flush = (): void => {
    stdin.write(unsent);
    unsent = "";
  };
  const send = (message: Message): undefined => {
    if (unsent === "") process.nextTick(flush);
    unsent += `${JSON.stringify(message)}\n`;
  };
  const transport: Transport & { pid?: number; stderr: null } = {
    // The SDK tells a process from a connection by these two.
    pid: child.process.pid,
    stderr: null,
    start: async () => {},
    send: async (message) => send(message as Message),
    close: () => child.stop(),
  };
  const received = (line: string): void => {
    const message = parseMessage(line);
    if (message) transport.onmessage?.(message as never);
  };
  // One agent's large result must not cost the others their calls, or the server its state.
  const tooLarge = (id: number | undefined): void => {
    const reason = "It sent a message over the size limit (limits.messageMegabytes).";
    if (id === undefined) events.lost(reason);
    else events.failed(id, new WireError(reason, true));
  };
  stdout.on("data", lineSplitter(target.maxBytes, received, tooLarge));
  // The last of its output may still be in the pipes when it exits.
  const drained = new Promise((done) => child.process.once("close", done));
  void child.exited.then(async ({ code, signal, error }) => {
    if (!error) await waitAtMost(200, drained);
    events.lost(
      error ? `It could not be started: ${error.message}` : `It exited (${signal ?? code}). ${said.trim()}`.trim(),
    );
    transport.onclose?.();
  });
  return { transport, send, close: () => child.stop() };
}
