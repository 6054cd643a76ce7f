/** Shows a workflow's progress as it happens, and asks for its decisions on a terminal. */
import { setTimeout as sleep } from "node:timers/promises";
import type { AmbitClient, ResultOf } from "../client/client.ts";
import { describeItem } from "../kernel/inbox/describe.ts";
import type { InboxItem } from "../kernel/inbox/inbox.ts";
import { isObject } from "../protocols/json.ts";
import { AmbitError } from "../protocols/problem.ts";
import { clip, visibleLine } from "../protocols/text.ts";
import { hasTerminal, warn } from "./output.ts";
import type { Project } from "./project.ts";

type View = ResultOf<"get_workflow">;

const POLL_MS = 200;
/** How long to wait for a node that has stopped to come back. */
const RESTART_MS = 120_000;
const OWN_CALLS = ["run_task", "merge_task"];
const AWAY = new Set(["unreachable", "not_running", "unavailable", "log_unavailable"]);

class Follower {
  readonly #project: Project;
  readonly #id: string;
  readonly #shown = new Map<string, string>();
  #asOf: number | undefined;

  constructor(project: Project, id: string) {
    [this.#project, this.#id] = [project, id];
  }

  /** Gives the workflow once it has ended. */
  async look(): Promise<View | undefined> {
    const client = this.#project.client();
    const view = await client.call("get_workflow", { id: this.#id, changedSince: this.#asOf });
    this.#asOf = view.asOf;
    if (!view.finished) this.#show("", `Workflow ${view.id}: ${view.status}`);
    for (const { id, status, error } of view.tasks) {
      if (status !== "waiting") this.#show(`task ${id}`, `  ${id}: ${status}${error ? ` (${error.code})` : ""}`);
    }
    for (const { id, title, attempt, error, waiting } of view.active) {
      if (error) this.#show(`retry ${id}`, `  ${title}: attempt ${attempt}, after ${error.code}`);
      const remedy = waiting?.message.includes("raise it") ? ` See: ambit workflow budget ${view.id} --help` : "";
      if (waiting && waiting.code !== "no_slot") this.#show(`wait ${id}`, `  ${title}: ${waiting.message}${remedy}`);
    }
    for (const { id, error } of view.tasks)
      if (error?.code === "branch_checked_out") this.#show(`held ${id}`, `  ${error.message}`);
    if (view.finished) return view;
    for (const item of await client.call("list_inbox")) {
      const own = item.kind !== "call" || OWN_CALLS.includes(item.action);
      if (own && isObject(item.input) && (item.input.workflow ?? item.input.group) === this.#id)
        await this.#decide(client, item);
    }
    return undefined;
  }

  #show(subject: string, line: string): void {
    if (this.#shown.get(subject) !== line) warn(visibleLine(clip(line, 300)));
    this.#shown.set(subject, line);
  }

  async #decide(client: AmbitClient, item: InboxItem): Promise<void> {
    const [id, kind] = [item.id, item.kind === "call" ? `call ${item.action}` : item.kind];
    if (!hasTerminal())
      return this.#show(id, `The ${kind} waits for you. See it with: ambit inbox. Then: ambit approve ${id}`);
    warn(describeItem(item));
    const prompts = await import("@clack/prompts");
    const answer = await prompts.confirm({
      message: `Approve the ${kind}?`,
      initialValue: false,
      output: process.stderr,
    });
    if (prompts.isCancel(answer)) {
      throw new AmbitError("cancelled", `Nothing was decided. Carry on with: ambit workflow follow ${this.#id}`);
    }
    await client.call(answer ? "approve" : "deny", { id }).catch((error: AmbitError) => {
      // It was decided elsewhere meanwhile.
      if (error.code !== "conflict") throw error;
    });
  }
}

/** The workflow goes on in the node whether or not anyone follows it. */
export async function followWorkflow(project: Project, id: string): Promise<View> {
  const follower = new Follower(project, id);
  for (let awaySince: number | undefined; ; await sleep(POLL_MS)) {
    try {
      const ended = await follower.look();
      if (ended) return ended;
      awaySince = undefined;
    } catch (error) {
      if (!(error instanceof AmbitError && AWAY.has(error.code))) throw error;
      if (!awaySince) warn("The node has stopped. The workflow goes on once it is back: ambit serve --detach");
      awaySince ??= Date.now();
      if (Date.now() - awaySince > RESTART_MS) throw error;
    }
  }
}
