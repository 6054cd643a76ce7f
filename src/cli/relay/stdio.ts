import { once } from "node:events";
import { checkoutOf } from "../../platform/home.ts";
import { type ClientName, HOOK_PATH } from "../../protocols/hooks.ts";
import { ensureNode } from "../detach.ts";
import { conversationOfCall } from "../hook/calls.ts";
import type { Project } from "../project.ts";
import { send } from "../send.ts";
import { type Destination, Relay } from "./relay.ts";
import { firstRun } from "./runs.ts";

export interface RelayOptions {
  readonly agent: string;
  readonly client?: ClientName;
  readonly run?: string;
}

/** Tells the node that the run's context may be a new one, which has read nothing. */
async function dropReceipts({ url, token }: Destination): Promise<void> {
  const body = JSON.stringify({ hook_event_name: "SessionStart", source: "clear", session_id: "relay" });
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  await (await send(url + HOOK_PATH, { method: "POST", headers, body })).text();
}

export async function relayStdio(project: Project, { agent, client, run }: RelayOptions): Promise<void> {
  const { configFile, home } = project;
  await ensureNode(configFile, home);
  const first = run === undefined ? firstRun(home, agent, client) : { key: run, known: true };
  const locate = async (key: string, wake: boolean): Promise<Destination> => {
    const operator = project.client(undefined, wake ? await ensureNode(configFile, home) : project.node());
    return {
      url: operator.url,
      token: (await operator.call("open_run", { agent, key, folder: checkoutOf(configFile, process.cwd()) })).token,
    };
  };
  // A wrong agent is reported now, and not at the client's first call.
  const destination = await locate(first.key, true);
  if (!first.known) await dropReceipts(destination);
  const runs = {
    first: first.key,
    destination,
    locate,
    of: run === undefined ? conversationOfCall.bind(null, home) : () => undefined,
  };
  const relay = new Relay(runs, (line) => void process.stdout.write(line));
  await once(process.stdin.on("data", relay.feed), "end");
  await relay.close();
}
