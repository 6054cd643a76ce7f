import type { Cancellation } from "../../platform/cancellation.ts";
import { shortId } from "../../platform/ids.ts";
import type { Secrets } from "../../platform/secrets.ts";
import type { Migrations } from "../../platform/store/migrate.ts";
import type { Db, Tables } from "../../platform/store/store.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { Changes } from "../changes.ts";
import type { Tx } from "../log/committer.ts";

/** `running` and `done` follow `approved` for a held call, once its permit is used. */
export type ItemStatus = "pending" | "approved" | "denied" | "expired" | "withdrawn" | "running" | "done";

export interface Reason {
  readonly rule: string;
  readonly message: string;
}

/** One decision for a person. Its text comes from agents and tools: show it only as text. */
export interface InboxItem {
  readonly id: string;
  /** `call` for a held call; otherwise the name under which a feature handles the decision. */
  readonly kind: string;
  readonly status: ItemStatus;
  readonly agent: string;
  readonly run?: string;
  readonly action: string;
  /** What is being decided, with known secrets redacted. A string field named `diff` is shown as one. */
  readonly input: unknown;
  readonly reasons: readonly Reason[];
  readonly createdAt: string;
  readonly expiresAt: string;
  readonly decidedBy?: string;
  /** What the person said when deciding. */
  readonly reason?: string;
}

export interface NewItem extends Pick<InboxItem, "kind" | "agent" | "run" | "action" | "input" | "reasons"> {
  /** One item a key is pending at a time. */
  readonly key: string;
  /** By default 30 days from now. */
  readonly expiresAt?: number;
  /** Kept encrypted, for the decision's handler. Never shown. */
  readonly data?: unknown;
}

/** Carries out a decision in the transaction that records it. `item.status` is approved, denied or expired. */
export type DecisionHandler = (tx: Tx, item: InboxItem, data: unknown) => unknown;

declare module "../../platform/store/store.ts" {
  interface Tables {
    inbox: {
      id: string;
      kind: string;
      key: string;
      status: ItemStatus;
      agent: string;
      run: string | null;
      action: string;
      input: string;
      reasons: string;
      data: string;
      created_at: number;
      expires_at: number;
      decided_by: string | null;
      reason: string | null;
      /** The process that runs an approved call. */
      process: string | null;
      /** A finished call's outcome, encrypted. */
      outcome: string | null;
      /** When the caller first learnt how it ended. */
      told_at: number | null;
    };
  }
}

export type InboxRow = Tables["inbox"];

export const inboxMigrations: Migrations = {
  async "inbox-1"({ table, index }) {
    await table(
      "inbox",
      {
        id: "text",
        kind: "text",
        key: "text",
        status: "text",
        agent: "text",
        run: "text?",
        action: "text",
        input: "text",
        reasons: "text",
        data: "text",
        created_at: "bigint",
        expires_at: "bigint",
        decided_by: "text?",
        reason: "text?",
        process: "text?",
        outcome: "text?",
        told_at: "bigint?",
      },
      ["id"],
    );
    await index("inbox", ["key", "created_at"]);
    await index("inbox", ["status", "expires_at"]);
  },
};

const DEFAULT_LIFE_MS = 30 * 86_400_000;

/** Expiry does not wait for housekeeping. */
export function statusAt({ status, kind, expires_at }: InboxRow, now: number): ItemStatus {
  const open = status === "pending" || (status === "approved" && kind === "call");
  return open && expires_at <= now ? "expired" : status;
}

function itemOf(row: InboxRow, now: number): InboxItem {
  return {
    id: row.id,
    kind: row.kind,
    status: statusAt(row, now),
    agent: row.agent,
    run: row.run ?? undefined,
    action: row.action,
    input: JSON.parse(row.input),
    reasons: JSON.parse(row.reasons) as Reason[],
    createdAt: new Date(row.created_at).toISOString(),
    expiresAt: new Date(row.expires_at).toISOString(),
    decidedBy: row.decided_by ?? undefined,
    reason: row.reason ? (JSON.parse(row.reason) as string) : undefined,
  };
}

export function inboxRow(db: Db, id: string): Promise<InboxRow | undefined> {
  return db.selectFrom("inbox").selectAll().where("id", "=", id).executeTakeFirst();
}

/** Every change to an item is announced as `inbox`, with its id. */
export async function updateItem(tx: Tx, id: string, values: Partial<InboxRow>): Promise<void> {
  await tx.db.updateTable("inbox").set(values).where("id", "=", id).execute();
  tx.announce("inbox", id);
}

/** The one place where every kind of human decision waits. */
export class Inbox {
  readonly handlers = new Map<string, DecisionHandler>();
  readonly #db: Db;
  readonly #changes: Changes;
  readonly #secrets: Secrets;
  readonly #now: () => number;

  constructor(db: Db, changes: Changes, secrets: Secrets, now: () => number) {
    [this.#db, this.#changes, this.#secrets, this.#now] = [db, changes, secrets, now];
  }

  async get(id: string, db: Db = this.#db): Promise<InboxItem | undefined> {
    const row = await inboxRow(db, id);
    return row && itemOf(row, this.#now());
  }

  /** Oldest first. */
  async pending(): Promise<InboxItem[]> {
    const now = this.#now();
    const open = this.#db.selectFrom("inbox").selectAll().where("status", "=", "pending").where("expires_at", ">", now);
    return (await open.orderBy("created_at").execute()).map((row) => itemOf(row, now));
  }

  dataOf(row: InboxRow): unknown {
    return JSON.parse(this.#secrets.unseal(row.data, row.key));
  }

  /**
   * Gives the item's id. A pending item with the same key stays if it is the same, and is withdrawn if not,
   * so an id always stands for exactly what the person saw. A new item is also announced as `inbox-new`.
   */
  async raise(tx: Tx, item: NewItem): Promise<string> {
    const { kind, key, agent, action, data = null } = item;
    const [input, reasons] = [item.input, item.reasons].map((value) =>
      this.#secrets.redactJson(JSON.stringify(value)),
    ) as [string, string];
    const [open] = await this.#openByKey(tx, key);
    const same =
      open?.input === input && open.reasons === reasons && JSON.stringify(this.dataOf(open)) === JSON.stringify(data);
    if (same) return open.id;
    if (open) await updateItem(tx, open.id, { status: "withdrawn" });
    const id = shortId();
    const shown = { id, kind, key, agent, action, input, reasons, run: item.run ?? null };
    const times = { created_at: tx.now, expires_at: Math.round(item.expiresAt ?? tx.now + DEFAULT_LIFE_MS) };
    const undecided = {
      status: "pending",
      decided_by: null,
      reason: null,
      process: null,
      outcome: null,
      told_at: null,
    } as const;
    const sealed = this.#secrets.seal(JSON.stringify(data), key);
    await tx.db
      .insertInto("inbox")
      .values({ ...shown, ...times, ...undecided, data: sealed })
      .execute();
    tx.announce("inbox", id);
    tx.announce("inbox-new", id);
    return id;
  }

  async withdraw(tx: Tx, key: string): Promise<void> {
    for (const { id } of await this.#openByKey(tx, key)) await updateItem(tx, id, { status: "withdrawn" });
  }

  /** Checks no rights: the action that calls it must be `humanOnly`, or be entitled to this item. */
  async decide(tx: Tx, id: string, status: "approved" | "denied", by: string, reason?: string): Promise<InboxItem> {
    const row = await inboxRow(tx.db, id);
    if (!row) throw new AmbitError("not_found", `There is no inbox item ${id}. List them with: ambit inbox`);
    const current = statusAt(row, tx.now);
    // Until its permit is used, an approval can be taken back.
    const retraction = row.kind === "call" && current === "approved" && status === "denied";
    if (current !== "pending" && !retraction)
      throw new AmbitError("conflict", `Item ${id} is no longer pending: it is ${current}.`);
    return this.#close(tx, row, { status, decided_by: by, reason: reason ? JSON.stringify(reason) : null });
  }

  /** Resolves once the item has left the status `from`, or at `until`, or on cancellation. Gives whether it has left. */
  async changed(id: string, from: ItemStatus, until: number, cancellation: Cancellation): Promise<boolean> {
    const cleanUps: (() => void)[] = [];
    try {
      return await new Promise<boolean>((resolve, reject) => {
        let timer: NodeJS.Timeout | undefined;
        let waiting = true;
        const look = async (): Promise<void> => {
          const row = await inboxRow(this.#db, id);
          const now = this.#now();
          clearTimeout(timer);
          if (!row || statusAt(row, now) !== from) resolve(true);
          else if (now >= until) resolve(false);
          else if (waiting) {
            const wake = Math.min(until, row.expires_at > now ? row.expires_at : until, now + 3_600_000);
            timer = setTimeout(() => look().catch(reject), wake - now);
          }
        };
        cleanUps.push(
          this.#changes.on("inbox", (key) => (key === id || key === "" ? look() : undefined)),
          cancellation.onCancel(() => resolve(false)),
          () => {
            waiting = false;
            clearTimeout(timer);
          },
        );
        look().catch(reject);
      });
    } finally {
      for (const cleanUp of cleanUps) cleanUp();
    }
  }

  /** Tells handlers of items that have expired, and forgets items that ended more than `keepMs` ago. */
  async sweep(tx: Tx, keepMs: number): Promise<void> {
    const overdue = tx.db
      .selectFrom("inbox")
      .selectAll()
      .where("status", "=", "pending")
      .where("expires_at", "<=", tx.now);
    for (const row of await overdue.execute()) await this.#close(tx, row, { status: "expired" });
    const ended: ItemStatus[] = ["approved", "denied", "expired", "withdrawn", "done"];
    await tx.db
      .deleteFrom("inbox")
      .where("status", "in", ended)
      .where("expires_at", "<", tx.now - keepMs)
      .execute();
  }

  async #close(tx: Tx, row: InboxRow, values: Partial<InboxRow>): Promise<InboxItem> {
    await updateItem(tx, row.id, values);
    const item = itemOf({ ...row, ...values }, tx.now);
    await this.handlers.get(row.kind)?.(tx, item, this.dataOf(row));
    return item;
  }

  #openByKey({ db, now }: Tx, key: string): Promise<InboxRow[]> {
    return db
      .selectFrom("inbox")
      .selectAll()
      .where("key", "=", key)
      .where("status", "=", "pending")
      .where("expires_at", ">", now)
      .execute();
  }
}
