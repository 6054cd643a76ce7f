/** One graph in memory. This is the only file that knows Yjs, and it loads with the first graph. */
import { randomInt } from "node:crypto";
import * as Y from "yjs";
import { AT_ONCE, Slices } from "../../platform/slices.ts";
import { AmbitError } from "../../protocols/problem.ts";
import {
  authorshipOf,
  byTime,
  type Cell,
  checkContent,
  checkKey,
  contentOf,
  GONE,
  HEAD,
  keyOf,
  placeOf,
  readCell,
} from "./cells.ts";
import {
  type Authorship,
  type Clock,
  type Description,
  type Difference,
  type Edit,
  type Target,
  targetOf,
  targetSchema,
} from "./model.ts";
import { View } from "./view.ts";

/** A Yjs client id is its node's replica id, then a random part: a node restored from a backup must not reuse one. */
const CLIENTS_PER_REPLICA = 2 ** 20;
const replicaOf = (client: number): string =>
  Math.floor(client / CLIENTS_PER_REPLICA)
    .toString(16)
    .padStart(8, "0");

const NOBODY: Authorship = { replicaId: "", author: "", timestamp: "" };

/** A Yjs state vector: clients and their clocks. */
export type Vector = [client: number, clock: number][];

export interface Outcome {
  /** Absent if nothing changed. */
  readonly update: Uint8Array | undefined;
  readonly differences: Difference[];
}

export interface Writer {
  readonly author: string;
  readonly now: number;
  /** What the author had seen. By default, everything here. */
  readonly seen?: Clock;
}

const badUpdate = (cause: unknown): AmbitError =>
  new AmbitError("bad_update", "The update is not a valid change of this graph by its sender. None of it was kept.", {
    cause,
  });

export class GraphDocument {
  readonly view: View;
  /** Names the stored update that this state ends with. Cleared by any change, until that is stored in turn. */
  stamp = "";
  seq = 0;
  version = 0;
  readonly #doc = new Y.Doc();
  readonly #map = this.#doc.getMap<string>("cells");
  readonly #replica: string;

  constructor(replica: string, resolution: Description["conflictResolution"]) {
    [this.#replica, this.view] = [replica, new View(resolution)];
  }

  vector(): Vector {
    const { store } = this.#doc;
    return [...store.clients.keys()].map((client) => [client, Y.getState(store, client)]);
  }

  /** The version vector: for each node, how many of its writes are here. */
  clock(): Clock {
    const clock: Clock = {};
    for (const [client, count] of this.vector()) clock[replicaOf(client)] = (clock[replicaOf(client)] ?? 0) + count;
    return clock;
  }

  snapshot(): Uint8Array {
    return Y.encodeStateAsUpdate(this.#doc);
  }

  /** What the holder of `vector` lacks, if anything: of everyone's writes, or of this node's alone. */
  missingFrom(vector: Vector, whose: "all" | "own"): Uint8Array | undefined {
    const known = new Map(vector);
    const own = this.vector();
    if (whose === "own")
      for (const [client, clock] of own) if (replicaOf(client) !== this.#replica) known.set(client, clock);
    if (own.every(([client, clock]) => clock <= (known.get(client) ?? 0))) return undefined;
    return Y.encodeStateAsUpdate(this.#doc, Y.encodeStateVector(known));
  }

  /** Fills a new document from this node's own store, in slices of time so that other calls go on. */
  async load(updates: readonly Uint8Array[]): Promise<void> {
    const slices = new Slices();
    await slices.each(updates, (update) => Y.applyUpdate(this.#doc, update));
    await slices.each(this.#map, ([key, content]) => {
      const cell = readCell(key, content);
      this.view.cellsOf(cell.target, cell.id).set(key, cell);
    });
    for (const target of targetSchema.options)
      await slices.each(this.view.idsOf(target), (id) => this.view.refresh(target, id, NOBODY));
  }

  /** Takes in what another process of this node has stored. */
  async catchUp(updates: readonly Uint8Array[]): Promise<void> {
    const keys = this.#changedKeys(() => {
      for (const update of updates) Y.applyUpdate(this.#doc, update);
    });
    await this.#absorb(keys, NOBODY, AT_ONCE);
  }

  /** Makes edits that `view.check` has passed. */
  edit(edits: readonly (Edit & { id: string })[], writer: Writer): Outcome {
    this.stamp = "";
    const doc = this.#doc;
    while (replicaOf(doc.clientID) !== this.#replica) {
      const client = Number.parseInt(this.#replica, 16) * CLIENTS_PER_REPLICA + randomInt(CLIENTS_PER_REPLICA);
      if (!doc.store.clients.has(client)) doc.clientID = client;
    }
    let differences: Difference[] = [];
    const update = this.#updateOf(() =>
      doc.transact(() => {
        differences = edits.flatMap((edit) => this.#make(edit, writer));
      }),
    );
    return { update, differences };
  }

  /**
   * Takes in another node's update. Unless that node `relays`, it may add only cells of its own. If this throws after
   * the update was applied, `stamp` is left empty, so the document is never used again.
   */
  async merge(given: Uint8Array, sender: Authorship, relays: boolean, slices: Slices): Promise<Outcome> {
    try {
      if (!relays && Y.decodeUpdate(given).structs.some(({ id }) => replicaOf(id.client) !== sender.replicaId))
        throw new Error("It holds another node's writes.");
      await slices.pause();
      const [stamp, before] = [this.stamp, new Map(this.vector())];
      this.stamp = "";
      let keys = new Set<string>();
      const update = this.#updateOf(() => {
        keys = this.#changedKeys(() => Y.applyUpdate(this.#doc, given));
      });
      await this.#checkSince(before, slices);
      if (!update) this.stamp = stamp;
      return { update, differences: await this.#absorb(keys, sender, slices) };
    } catch (cause) {
      throw badUpdate(cause);
    }
  }

  async #checkSince(before: ReadonlyMap<number, number>, slices: Slices): Promise<void> {
    const { store } = this.#doc;
    if (store.pendingStructs) throw new Error("It builds on writes that are not here.");
    // Every update repeats all deletions, so one that came early will come again.
    store.pendingDs = null;
    for (const [client, structs] of store.clients) {
      const from = before.get(client) ?? 0;
      const end = Y.getState(store, client);
      if (end > 2 ** 32) throw new Error("A clock is out of range.");
      const added = end > from ? structs.slice(Y.findIndexSS(structs, from)) : [];
      const replica = replicaOf(client);
      await slices.each(added, (struct) => this.#checkCell(struct, replica));
    }
  }

  #checkCell(struct: Y.Item | Y.GC, replica: string): void {
    if (!(struct instanceof Y.Item) || struct.parent !== this.#map || struct.parentSub === null)
      throw new Error("It holds something other than cells.");
    checkKey(struct.parentSub, replica);
    if (struct.deleted) return;
    if (!(struct.content instanceof Y.ContentAny) || struct.length !== 1) throw new Error("A cell is not text.");
    checkContent(struct.parentSub, struct.content.arr[0]);
  }

  #make(edit: Edit & { id: string }, { author, now, seen }: Writer): Difference[] {
    const [target, { id }, replica] = [targetOf(edit), edit, this.#replica];
    const cells = this.view.cellsOf(target, id);
    const version = (this.view.items[target].get(id)?.version ?? 0) + 1;
    const values = new Map<string, unknown>(
      "data" in edit ? Object.entries(edit.data).map(([name, value]) => [`.${name}`, value ?? null]) : [[GONE, true]],
    );
    if (edit.op === "add_node") values.set(HEAD, { type: edit.type });
    if (edit.op === "add_edge") values.set(HEAD, { type: edit.type, sourceId: edit.sourceId, targetId: edit.targetId });
    for (const cell of cells.values()) {
      const replaced = values.has(cell.field) && (!seen || (seen[cell.replica] ?? 0) > cell.counter);
      if (!replaced && !values.has(GONE)) continue;
      this.#map.delete(cell.key);
      cells.delete(cell.key);
    }
    const counter = this.clock()[replica] ?? 0;
    for (const [field, value] of values) {
      let slot = 0;
      while (cells.has(keyOf(target, id, field, replica, slot))) slot++;
      const key = keyOf(target, id, field, replica, slot);
      const content = contentOf({ key, target, id, field, replica, at: now, counter, version, author, value });
      cells.set(key, readCell(key, this.#map.set(key, content)));
    }
    return this.view.refresh(target, id, { replicaId: replica, author, timestamp: new Date(now).toISOString() });
  }

  /** Brings the view in line with these keys. An item's change is credited to its newest cell among them. */
  async #absorb(keys: ReadonlySet<string>, sender: Authorship, slices: Slices): Promise<Difference[]> {
    const touched: Record<Target, Map<string, Cell | undefined>> = { node: new Map(), edge: new Map() };
    await slices.each(keys, (key) => {
      const content = this.#map.get(key);
      const cell = content === undefined ? undefined : readCell(key, content);
      const [target, id] = cell ? [cell.target, cell.id] : placeOf(key);
      if (cell) this.view.cellsOf(target, id).set(key, cell);
      else this.view.cellsOf(target, id).delete(key);
      const newest = touched[target].get(id);
      touched[target].set(id, cell && (!newest || byTime(newest, cell) < 0) ? cell : newest);
    });
    const differences: Difference[][] = [];
    for (const target of targetSchema.options) {
      await slices.each(touched[target], ([id, cell]) =>
        differences.push(this.view.refresh(target, id, cell ? authorshipOf(cell) : sender)),
      );
    }
    return differences.flat();
  }

  #changedKeys(change: () => void): Set<string> {
    let keys = new Set<string>();
    const observer = (event: Y.YMapEvent<string>): void => {
      keys = event.keysChanged;
    };
    this.#map.observe(observer);
    Y.transact(this.#doc, change, undefined, false);
    this.#map.unobserve(observer);
    return keys;
  }

  #updateOf(change: () => void): Uint8Array | undefined {
    let update: Uint8Array | undefined;
    const listener = this.#doc.on("update", (made) => {
      update = made;
    });
    change();
    this.#doc.off("update", listener);
    return update;
  }
}
