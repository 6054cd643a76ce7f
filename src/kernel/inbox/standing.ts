import { posix } from "node:path";
import { z } from "zod";
import { shortId } from "../../platform/ids.ts";
import type { Migrations } from "../../platform/store/migrate.ts";
import type { Db, Tables } from "../../platform/store/store.ts";
import { valueAt } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { Tx } from "../log/committer.ts";
import type { InboxItem } from "./inbox.ts";

const argument = z.string().min(1).describe("A field of the input; use dots for a nested one.");

export const argumentLimit = z.union([
  z.strictObject({ argument, under: z.string().min(1).describe("The argument is this path, or a path inside it.") }),
  z.strictObject({ argument, equals: z.union([z.string(), z.number(), z.boolean()]) }),
]);

export type ArgumentLimit = z.output<typeof argumentLimit>;

/** An answer given in advance to one ask rule, for one agent and action. It never outweighs a deny. */
export interface StandingApproval {
  readonly id: string;
  readonly agent: string;
  /** Absent if it holds for all of the agent's runs. */
  readonly run?: string;
  readonly action: string;
  readonly rule: string;
  readonly limits: readonly ArgumentLimit[];
  readonly createdBy: string;
  readonly createdAt: string;
}

declare module "../../platform/store/store.ts" {
  interface Tables {
    standing_approvals: {
      id: string;
      agent: string;
      run: string | null;
      action: string;
      rule: string;
      limits: string;
      created_by: string;
      created_at: number;
    };
  }
}

export const standingMigrations: Migrations = {
  async "standing-1"({ table, index }) {
    await table(
      "standing_approvals",
      {
        id: "text",
        agent: "text",
        run: "text?",
        action: "text",
        rule: "text",
        limits: "text",
        created_by: "text",
        created_at: "bigint",
      },
      ["id"],
    );
    await index("standing_approvals", ["agent", "action"]);
  },
};

const asFolder = (path: string): string => posix.normalize(`${path}/`).replace(/^\.\/$/, "");

/** Judged on the text alone. A `..` is never inside, since a link before it could lead anywhere. */
function isUnder(value: unknown, folder: string): boolean {
  if (typeof value !== "string" || /(^|[/\\])(\.|%2e){2}([/\\?#]|%2f|%5c|$)/i.test(value)) return false;
  const rooted = (path: string): boolean => /^([/\\~]|\w+:)/.test(path);
  return rooted(value) === rooted(folder) && asFolder(value).startsWith(asFolder(folder));
}

function withinLimit(input: unknown, limit: ArgumentLimit): boolean {
  const values = [valueAt(input, limit.argument.split("."))].flat();
  // The command line gives every value as text.
  const same = (each: unknown, wanted: unknown): boolean =>
    /string|number|boolean/.test(typeof each) && String(each) === String(wanted);
  return (
    values.length > 0 &&
    values.every((each) => ("under" in limit ? isUnder(each, limit.under) : same(each, limit.equals)))
  );
}

function standingOf(row: Tables["standing_approvals"]): StandingApproval {
  const { id, agent, action, rule } = row;
  const created = { createdBy: row.created_by, createdAt: new Date(row.created_at).toISOString() };
  return {
    id,
    agent,
    run: row.run ?? undefined,
    action,
    rule,
    limits: JSON.parse(row.limits) as ArgumentLimit[],
    ...created,
  };
}

export async function listStanding(db: Db): Promise<StandingApproval[]> {
  return (await db.selectFrom("standing_approvals").selectAll().orderBy("created_at").execute()).map(standingOf);
}

export async function standingFor(
  db: Db,
  call: { agent: string; run: string; action: string; input: unknown },
): Promise<StandingApproval[]> {
  const rows = await db
    .selectFrom("standing_approvals")
    .selectAll()
    .where("agent", "=", call.agent)
    .where("action", "=", call.action)
    .where((eb) => eb("run", "is", null).or("run", "=", call.run))
    .execute();
  return rows.map(standingOf).filter(({ limits }) => limits.every((limit) => withinLimit(call.input, limit)));
}

/** Extends the approval of a held call to later ones, for each rule that held it. */
export async function grantStanding(
  tx: Tx,
  item: InboxItem,
  scope: "run" | "always",
  limits: readonly ArgumentLimit[],
): Promise<void> {
  if (item.kind !== "call")
    throw new AmbitError("invalid_input", "Only a held call can be approved for a run or always.");
  const missed = limits.find((limit) => !withinLimit(item.input, limit));
  if (missed)
    throw new AmbitError("invalid_input", `The held call is itself outside the limit on "${missed.argument}".`);
  const { agent, action, decidedBy = "" } = item;
  const common = { agent, action, run: scope === "run" ? (item.run ?? "") : null, limits: JSON.stringify(limits) };
  const rows = item.reasons.map(({ rule }) => ({
    ...common,
    id: shortId(),
    rule,
    created_by: decidedBy,
    created_at: tx.now,
  }));
  await tx.db.insertInto("standing_approvals").values(rows).execute();
}

export async function revokeStanding(tx: Tx, id: string): Promise<void> {
  const { numDeletedRows } = await tx.db
    .deleteFrom("standing_approvals")
    .where("id", "=", id)
    .executeTakeFirstOrThrow();
  if (numDeletedRows === 0n) throw new AmbitError("not_found", `There is no standing approval ${id}.`);
}
