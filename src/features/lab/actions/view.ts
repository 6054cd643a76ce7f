/** What one caller may see of the lab. A mission's readers and labels apply to all that came of it. */
import type { Call } from "../../../kernel/action.ts";
import type { Account } from "../../../kernel/budget.ts";
import type { Caller } from "../../../kernel/identity/caller.ts";
import { mergeTaint, UNTRUSTED } from "../../../kernel/labels.ts";
import type { Db } from "../../../platform/store/store.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { type Filter, getObject, type LabEvent, listEvents, listObjects, noSuch } from "../journal.ts";
import type { Lab } from "../lab.ts";
import type { LabObject, Mission, ObjectType } from "../objects.ts";
import { labSettings } from "../settings.ts";

/** Unapproved text and the node's own details, which the public never sees. */
const UNPUBLISHED = ["content", "post", "review", "change", "credential", "taint", "thread", "run"];
/** What the operator wrote, which the public sees only once chat is open. */
const SPOKEN = ["directions", "resolution", "notes"];

const isOpen = (caller: Caller, part: "notebook" | "chat"): boolean =>
  caller.config.read(labSettings).lab.open.includes(part);

/** For `offeredTo`. */
export const openToPublic = (caller: Caller): boolean => caller.kind === "anonymous" && isOpen(caller, "notebook");

/** For `accounts`. Each read is a log entry, so the public has an allowance. Nobody with a token draws on it. */
export const publicAllowance =
  (part: "blog" | "notebook") =>
  (_: unknown, { kind }: Caller): Account[] =>
    kind === "anonymous" ? [{ id: `lab:${part}`, budget: { callsPerMinute: 3000 } }] : [];

export class View {
  readonly hidden: string[];
  readonly missions: Mission[];
  readonly #lab: Lab;
  readonly #call: Call;
  readonly #db: Db;

  private constructor(lab: Lab, call: Call, db: Db, all: Mission[]) {
    [this.#lab, this.#call, this.#db] = [lab, call, db];
    const { caller } = call;
    const secret = ({ taint }: Mission): boolean =>
      caller.kind === "anonymous" && taint.labels.includes("confidential");
    this.missions = all.filter((mission) => caller.maySee(mission.taint) && !secret(mission));
    this.hidden = all.filter((mission) => !this.missions.includes(mission)).map(({ id }) => id);
  }

  static async of(lab: Lab, call: Call, db: Db = lab.kernel.store.db): Promise<View> {
    return new View(lab, call, db, await listObjects(db, "mission"));
  }

  get hearsChat(): boolean {
    return this.#call.caller.kind !== "anonymous" || isOpen(this.#call.caller, "chat");
  }

  async get<Type extends ObjectType>(id: string, type?: Type): Promise<LabObject<Type>> {
    const object = await getObject(this.#db, id, type);
    if (this.hidden.includes(object.mission)) throw noSuch(type ?? "object", id);
    return this.#release(object, object.mission);
  }

  /** For an object that the caller's own words will be stored on, and so be read by all who read the mission. */
  async writable<Type extends ObjectType>(id: string, type: Type): Promise<LabObject<Type>> {
    const object = await this.get(id, type);
    this.requireNoLeak(object.mission);
    return object;
  }

  requireNoLeak(mission = ""): void {
    const taint = this.missions.find(({ id }) => id === mission)?.taint ?? UNTRUSTED;
    if (mergeTaint(taint, this.#call.caller.taint) !== taint)
      throw new AmbitError("forbidden", "This run has read content that the lab's readers may not see. Use a new run.");
  }

  async list<Type extends ObjectType>(type: Type, filter: Filter = {}): Promise<LabObject<Type>[]> {
    const objects = await listObjects(this.#db, type, { ...filter, hidden: this.hidden });
    return objects.map((object) => this.#release(object, object.mission));
  }

  async events(filter: Parameters<typeof listEvents>[1]): Promise<LabEvent[]> {
    const events = await listEvents(this.#db, { ...filter, hidden: this.hidden });
    return events.map((event) => ({
      ...event,
      ...this.#release({ summary: event.summary }, event.mission),
      patch: this.#release(event.patch, ""),
    }));
  }

  /** Redacts again, since a value may have become a secret after it was recorded. */
  redacted<Value>(value: Value): Value {
    return JSON.parse(this.#lab.kernel.secrets.redactJson(JSON.stringify(value))) as Value;
  }

  #release<Value extends object>(value: Value, mission: string): Value {
    const taint = this.missions.find(({ id }) => id === mission)?.taint;
    if (taint) this.#call.holds(taint);
    if (this.#call.caller.kind !== "anonymous") return this.redacted(value);
    const withheld = this.hearsChat ? UNPUBLISHED : [...UNPUBLISHED, ...SPOKEN];
    return this.redacted(
      Object.fromEntries(Object.entries(value).filter(([name]) => !withheld.includes(name))),
    ) as Value;
  }
}
