/** Chat. Only a message that starts with a /command does anything; the rest is talk, which a model answers. */

import { readControls } from "../../kernel/controls.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import { memberOf } from "../../services/threads/index.ts";
import { activate, direct, findingsOf, fork, openBranch, setAside } from "./branches.ts";
import { orderDraft } from "./editorial.ts";
import { getObject, LAB, lastEvent, listEvents, listObjects } from "./journal.ts";
import type { Lab } from "./lab.ts";
import type { Branch } from "./objects.ts";
import { requireSeamName } from "./seams.ts";
import { labCaller, labState } from "./standing.ts";

interface Steer {
  readonly lab: Lab;
  readonly tx: Tx;
  readonly branch: Branch;
  readonly caller: Caller;
  readonly actor: string;
  /** All that follows the command. */
  readonly text: string;
}

/** An assistant speaks for the operator, and is recorded as doing so. */
export const actorOf = ({ kind, name }: Caller): string => (kind === "person" ? name : `operator_via_mcp:${name}`);

export async function setPaused(lab: Lab, tx: Tx, paused: boolean, caller: Caller): Promise<void> {
  const state = await labState(tx.db);
  if (!paused && (await readControls(tx.db))[LAB] === "halted") requirePerson(caller, "lift a halt");
  await (paused ? lab.kernel.controls.set(tx, LAB, "paused") : lab.kernel.controls.lift(tx, LAB));
  const status = paused ? "paused" : "live";
  await lab.journal.change(tx, state, { status }, `The lab is ${status}.`, actorOf(caller));
}

export async function recrawl(lab: Lab, tx: Tx, id: string, actor: string): Promise<void> {
  const mission = await getObject(tx.db, id, "mission");
  const queued = await lab.order(tx, "ingest", { mission: id }, id);
  await lab.journal.change(tx, mission, {}, queued ? "Queued a recrawl." : "A crawl is already under way.", actor);
}

function requirePerson({ kind }: Caller, what: string): void {
  if (kind !== "person") throw new AmbitError("forbidden", `Only the operator can ${what}.`);
}

function required(text: string, usage: string): string {
  if (text) return text;
  throw new AmbitError("invalid_input", `Write: ${usage}`);
}

const firstWord = (text: string): [word: string, rest: string] => {
  const [word = ""] = text.split(/\s/, 1);
  return [word, text.slice(word.length).trim()];
};

async function decide({ lab, tx, branch, caller, text }: Steer, status: "approved" | "denied"): Promise<void> {
  requirePerson(caller, "approve or reject");
  const pending = await listObjects(tx.db, "decision", { branch: branch.id, status: "pending" });
  const [word, rest] = firstWord(text);
  const named = /^[0-9a-f]{12}$/.test(word);
  const [decision, other] = named ? pending.filter(({ id }) => id === word) : pending;
  if (!decision) throw new AmbitError("conflict", "No such decision is pending on this branch.");
  if (other)
    throw new AmbitError("conflict", `Several are pending. Name one: ${pending.map(({ id }) => id).join(", ")}`);
  await lab.kernel.inbox.decide(tx, decision.id, status, caller.name, (named ? rest : text) || undefined);
}

const COMMANDS: Readonly<Record<string, (steer: Steer) => Promise<unknown>>> = {
  pause: ({ lab, tx, caller }) => setPaused(lab, tx, true, caller),
  resume: ({ lab, tx, caller }) => setPaused(lab, tx, false, caller),
  async activate({ lab, tx, branch, caller, actor, text }) {
    if (branch.kind === "code") requirePerson(caller, "start a code task");
    const idle = branch.status === "interpreting" ? await setAside(lab, tx, branch, "paused", actor) : branch;
    await activate(lab, tx, text ? await direct(lab, tx, idle, text, actor) : idle, actor);
  },
  deactivate: ({ lab, tx, branch, actor }) => setAside(lab, tx, branch, "paused", actor),
  archive: ({ lab, tx, branch, actor }) => setAside(lab, tx, branch, "archived", actor),
  note: ({ lab, tx, branch, actor, text }) => direct(lab, tx, branch, required(text, "/note TEXT"), actor),
  async draft({ lab, tx, branch, actor, text }) {
    const findings = await findingsOf(tx.db, branch);
    if (findings.length === 0) throw new AmbitError("conflict", "This branch has no findings to write about.");
    await lab.journal.change(tx, branch, {}, `Queued a draft for: ${branch.title}`, actor);
    await orderDraft(lab, tx, findings, "research", {
      branch: branch.id,
      directions: text ? [text] : [],
      requested: true,
    });
  },
  recrawl: ({ lab, tx, branch, actor }) => recrawl(lab, tx, branch.mission, actor),
  async fix({ lab, tx, branch, caller, actor, text }) {
    const intent = required(text, "/fix WHAT IS WRONG");
    const wanted = {
      mission: branch.mission,
      kind: "code",
      parent: branch.id,
      title: `Fix a fault found in: ${clip(branch.title, 100)}`,
    };
    const fix = await openBranch(
      lab,
      tx,
      { ...wanted, intent: "Reproduce the fault in a test, and mend it.", directions: [intent] },
      actor,
    );
    if (caller.kind === "person") await activate(lab, tx, fix, actor);
  },
  async fork({ lab, tx, branch, actor, text }) {
    if (!/^\d{0,15}$/.test(text)) required("", "/fork [EVENT NUMBER]");
    const latest = await lastEvent(tx.db);
    await fork(lab, tx, branch, Math.min(text ? Number(text) : latest, latest), actor);
  },
  async propose({ lab, tx, branch, actor, text }) {
    const [name, request] = firstWord(text);
    required(request, "/propose SEAM WHAT TO CHANGE");
    requireSeamName(lab.kernel.config, clip(name, 100));
    await lab.journal.change(tx, branch, {}, `Queued a new version of ${name}.`, actor);
    await lab.order(tx, "seam", { mission: branch.mission, branch: branch.id, subject: name, text: request });
  },
  approve: (steer) => decide(steer, "approved"),
  reject: (steer) => decide(steer, "denied"),
};

export const COMMAND_NAMES = Object.keys(COMMANDS).map((name) => `/${name}`);

/** Stores a message and acts on it, in one step. A confirmation is made of the events that the command caused. */
export async function chat(lab: Lab, tx: Tx, caller: Caller, branch: Branch, message: string) {
  const [word, text] = firstWord(message.trim());
  const name = /^\/([a-z]+)$/i.exec(word)?.[1]?.toLowerCase();
  if (name && !Object.hasOwn(COMMANDS, name))
    throw new AmbitError("invalid_input", `There is no such command. There are: ${COMMAND_NAMES.join(" ")}`);
  if (branch.status === "archived" && name !== "activate" && name !== "note")
    throw new AmbitError("conflict", "An archived branch takes only /activate and /note.");
  if (caller.kind !== "person") {
    const self = labCaller(lab.kernel);
    await lab.threads.update(tx, self, branch.thread, { members: [memberOf(self), memberOf(caller)] });
  }
  const { seq } = await lab.threads.post(tx, caller, branch.thread, { role: name ? "command" : "user", text: message });
  if (!name) {
    await lab.order(tx, "answer", { mission: branch.mission, branch: branch.id, subject: String(seq) });
    return { status: "accepted", message: seq };
  }
  const after = await lastEvent(tx.db);
  await COMMANDS[name]?.({ lab, tx, branch, caller, actor: actorOf(caller), text });
  const events = await listEvents(tx.db, { after, limit: 3 });
  const confirmation = events.map((event) => `${event.summary} (event ${event.seq})`).join("\n");
  await lab.say(tx, branch, "notice", confirmation);
  return { status: "accepted", message: seq, confirmation };
}
