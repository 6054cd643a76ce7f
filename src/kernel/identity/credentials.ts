import { hash, randomBytes } from "node:crypto";
import { shortId } from "../../platform/ids.ts";
import { TOKEN_PREFIX } from "../../platform/keys.ts";
import type { Migrations } from "../../platform/store/migrate.ts";
import { prepared } from "../../platform/store/prepared.ts";
import type { Db, Tables } from "../../platform/store/store.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { Budget } from "../budget.ts";
import { CLEAN, mergeTaint, type Taint } from "../labels.ts";
import type { Tx } from "../log/committer.ts";
import type { PrincipalKind } from "./caller.ts";
import type { Claim } from "./claims.ts";

export interface Principal {
  readonly kind: PrincipalKind;
  readonly name: string;
  /** For a principal that `agents:` does not list, such as a peer. Otherwise the configuration gives these. */
  readonly roles?: readonly string[];
  readonly type?: string;
  readonly did?: string;
}

/** What one credential adds to its ancestors' terms. Each term can only narrow. */
export interface Terms {
  /** Absent on a child that acts as its parent does. */
  readonly principal?: Principal;
  /** What `principal` has proved about itself. These add to its roles; the principals above it still bound it. */
  readonly claims?: readonly Claim[];
  /** What it is for, in lists. */
  readonly note?: string;
  /** Patterns: nothing else is offered, helpers aside. */
  readonly actions?: readonly string[];
  readonly sources?: readonly string[];
  readonly budget?: Budget;
  /** The only HTTP path that accepts its token, such as `/mcp`. */
  readonly audience?: string;
  /** The folder that the run works in. */
  readonly folder?: string;
  /** A launched run finishes its work during a pause; only a halt stops it. */
  readonly outlastsPause?: boolean;
  /** The node launched this run with a model behind it, so it is offered the model actions as helpers. */
  readonly usesModels?: boolean;
}

export interface Credential extends Terms {
  readonly id: string;
  readonly parent?: string;
  readonly taint: Taint;
  readonly createdAt: number;
  readonly expiresAt?: number;
  readonly revokedAt?: number;
}

declare module "../../platform/store/store.ts" {
  interface Tables {
    credentials: {
      id: string;
      token_hash: string | null;
      parent: string | null;
      /** The name of the principal that it acts as. */
      agent: string;
      /** Lets a run be found again by a name of its client's, such as a conversation id. */
      run_key: string | null;
      terms: string;
      taint: string;
      created_at: number;
      expires_at: number | null;
      revoked_at: number | null;
    };
  }
}

export const credentialMigrations: Migrations = {
  async "credentials-1"({ table, index }) {
    await table(
      "credentials",
      {
        id: "text",
        token_hash: "text?",
        parent: "text?",
        agent: "text",
        run_key: "text?",
        terms: "text",
        taint: "text",
        created_at: "bigint",
        expires_at: "bigint?",
        revoked_at: "bigint?",
      },
      ["id"],
    );
    await index("credentials", ["token_hash"], { unique: true, where: "token_hash is not null" });
    await index("credentials", ["run_key"], { unique: true, where: "run_key is not null" });
    await index("credentials", ["agent", "created_at"]);
  },
};

export const hashToken = (token: string): string => hash("sha256", token);
export const newToken = (): string => TOKEN_PREFIX + randomBytes(32).toString("base64url");

export function credentialOf(row: Tables["credentials"]): Credential {
  return {
    ...(JSON.parse(row.terms) as Terms),
    id: row.id,
    parent: row.parent ?? undefined,
    taint: JSON.parse(row.taint) as Taint,
    createdAt: row.created_at,
    expiresAt: row.expires_at ?? undefined,
    revokedAt: row.revoked_at ?? undefined,
  };
}

const byId = prepared((db, { id }: { id: string }) => db.selectFrom("credentials").selectAll().where("id", "=", id));

async function rowOf(db: Db, id: string): Promise<Tables["credentials"]> {
  const [row] = await byId(db, { id });
  if (!row) throw new AmbitError("not_found", "There is no such credential.");
  return row;
}

/** A credential and its ancestors, nearest first. Empty if it does not exist. */
export async function loadChain(db: Db, id: string | undefined): Promise<Credential[]> {
  const [row] = id === undefined ? [] : await byId(db, { id });
  return row ? [credentialOf(row), ...(await loadChain(db, row.parent ?? undefined))] : [];
}

export async function findCredential(db: Db, by: "token_hash" | "run_key", value: string): Promise<string | undefined> {
  return (await db.selectFrom("credentials").select("id").where(by, "=", value).executeTakeFirst())?.id;
}

export interface NewCredential extends Terms {
  readonly id?: string;
  readonly parent?: string;
  readonly expiresAt?: number;
  /** From `newToken`. Only its hash is stored. Without one, only code in the node can act as this credential. */
  readonly token?: string;
  /** Issuing again with the same key gives the same credential. */
  readonly runKey?: string;
  /** Labels to start with, besides the parent's. */
  readonly taint?: Taint;
}

const MAX_DEPTH = 32;

const insertCredential = prepared((db, row: Omit<Tables["credentials"], "revoked_at">) => {
  const { id, token_hash, parent, agent, run_key, terms, taint, created_at, expires_at } = row;
  return db
    .insertInto("credentials")
    .values({ id, token_hash, parent, agent, run_key, terms, taint, created_at, expires_at });
});

/** Issues a root credential (give `principal`) or a child (give `parent`). Gives its id. */
export async function issueCredential(tx: Tx, wanted: NewCredential): Promise<string> {
  const {
    id = `c${shortId()}${shortId().slice(8)}`,
    parent,
    expiresAt,
    token,
    runKey,
    taint = CLEAN,
    ...terms
  } = wanted;
  const existing = runKey === undefined ? undefined : await findCredential(tx.db, "run_key", runKey);
  if (existing) return existing;
  const ancestors = await loadChain(tx.db, parent);
  const principals = [terms, ...ancestors].flatMap((link) => link.principal ?? []);
  const [principal] = principals;
  if (!principal || (parent && ancestors.length === 0)) throw new Error("A credential needs a principal or a parent.");
  if (principal.kind === "person" && principals.some(({ kind }) => kind !== "person")) {
    throw new AmbitError("forbidden", "Only a person can give a person a credential.");
  }
  if (ancestors.length >= MAX_DEPTH) throw new AmbitError("too_deep", `Credentials nest at most ${MAX_DEPTH} deep.`);
  await insertCredential(tx.db, {
    id,
    token_hash: token ? hashToken(token) : null,
    parent: parent ?? null,
    agent: principal.name,
    run_key: runKey ?? null,
    terms: JSON.stringify(terms),
    taint: JSON.stringify(mergeTaint(ancestors[0]?.taint ?? CLEAN, taint)),
    created_at: tx.now,
    expires_at: expiresAt ?? null,
  });
  return id;
}

/** Its descendants die with it, and their calls in flight are cancelled. Announced as `credential`. */
export async function revokeCredential(tx: Tx, id: string): Promise<void> {
  if ((await rowOf(tx.db, id)).revoked_at !== null) return;
  await tx.db.updateTable("credentials").set({ revoked_at: tx.now }).where("id", "=", id).execute();
  tx.announce("credential", id);
}

/** Rewrites a credential's terms. The caller announces it: `credential` if they narrow, and `labels` otherwise. */
export async function amendTerms(tx: Tx, id: string, amend: (terms: Terms) => Terms): Promise<void> {
  const terms = JSON.stringify(amend(JSON.parse((await rowOf(tx.db, id)).terms) as Terms));
  await tx.db.updateTable("credentials").set({ terms }).where("id", "=", id).execute();
}

/** Moves a credential's expiry, and may replace its token. Its run and calls in flight go on. Announced as `renewal`. */
export async function renewCredential(tx: Tx, id: string, expiresAt: number, token?: string): Promise<void> {
  const values = { expires_at: expiresAt, token_hash: token && hashToken(token) };
  await tx.db.updateTable("credentials").set(values).where("id", "=", id).execute();
  tx.announce("renewal", id);
}

/** Changes the given limits of a credential's budget. Announced as `controls`, so its calls in flight go on. */
export async function setCredentialBudget(tx: Tx, id: string, limits: Budget): Promise<void> {
  const terms = JSON.parse((await rowOf(tx.db, id)).terms) as Terms;
  await tx.db
    .updateTable("credentials")
    .set({ terms: JSON.stringify({ ...terms, budget: { ...terms.budget, ...limits } }) })
    .where("id", "=", id)
    .execute();
  tx.announce("controls");
}

/** Adds to a run's labels, or with `"clear"` removes them all. Announced as `labels`. */
export async function labelRun(tx: Tx, id: string, extra: Taint | "clear"): Promise<void> {
  const current = credentialOf(await rowOf(tx.db, id)).taint;
  const taint = extra === "clear" ? CLEAN : mergeTaint(current, extra);
  if (taint === current) return;
  await tx.db
    .updateTable("credentials")
    .set({ taint: JSON.stringify(taint) })
    .where("id", "=", id)
    .execute();
  tx.announce("labels", id);
}
