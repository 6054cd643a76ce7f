import type { Call } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { DecisionHandler } from "../../kernel/inbox/inbox.ts";
import { CLEAN, type Taint } from "../../kernel/labels.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { digestOf } from "../../protocols/jcs.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { Sources } from "../../services/sources/index.ts";
import { cleanPath, splitPath } from "../../services/sources/paths.ts";
import { noSuchDocument } from "../../services/sources/sources.ts";
import { factConflicts, type Statement } from "./facts.ts";

export const CONFLICT = "conflict";
const NODE = "node";
const OPEN_REPORTS = 20;

/** A declared fact that differs, or a contradiction that an agent reported. */
interface Body {
  readonly fact?: string;
  readonly summary?: string;
  readonly statements: readonly Statement[];
  readonly taint: Taint;
}

export interface Conflict extends Omit<Body, "taint"> {
  /** Once a person has decided: what they said, if the caller may see all that it was about. */
  readonly ruling?: string;
}

const covers = (wider: readonly Statement[], statements: readonly Statement[]): boolean =>
  statements.every(({ path, value }) => wider.some((each) => each.path === path && each.value === value));

/** Approving and denying both settle it. One that expires stays open, and is raised again. */
export const onConflictDecided: DecisionHandler = async ({ db }, item, id) => {
  if (item.status === "expired") return;
  const ruling = JSON.stringify(item.reason ?? `${item.status} by ${item.decidedBy}`);
  await db.updateTable("source_conflicts").set({ ruling }).where("id", "=", String(id)).execute();
};

/** Disagreements between sources. Each waits in the inbox until a person rules on it or its documents change. */
export class Conflicts {
  readonly #kernel: Kernel;
  readonly #sources: Sources;

  constructor(kernel: Kernel, sources: Sources) {
    [this.#kernel, this.#sources] = [kernel, sources];
  }

  /** Worked out from the caller's own sources, so that a conflict with a hidden document does not exist for it. */
  async seenBy(caller: Caller): Promise<(Conflict & { taint: Taint })[]> {
    const folders = this.#sources.folders(caller);
    const stored = await this.#stored();
    const visible = ({ statements, taint }: Body): boolean =>
      caller.maySee(taint) && statements.every(({ path }) => folders.includes(splitPath(path)[0]));
    const facts = factConflicts(await this.#sources.library.call("withFacts", folders)).map((conflict) => {
      const ruled = stored.find(
        ({ body, ruling }) => ruling && body.fact === conflict.fact && covers(body.statements, conflict.statements),
      );
      return { ...conflict, taint: CLEAN, ruling: ruled && (visible(ruled.body) ? ruled.ruling : "decided") };
    });
    const reports = [];
    for (const { body, ruling } of stored) {
      if (body.fact === undefined && visible(body) && (await this.#stands(body, folders)))
        reports.push({ ...body, ruling });
    }
    return [...facts, ...reports];
  }

  async report(call: Call, paths: readonly string[], summary: string): Promise<{ status: "conflict_needs_user" }> {
    const { caller } = call;
    const wanted = [...new Set(paths.map(cleanPath))].sort();
    const versions = await this.#sources.versions(caller, wanted);
    if (versions.size < wanted.length) throw noSuchDocument();
    const statements = [...versions.values()].map(({ path, digest }) => ({ path, value: digest }));
    return call.commit(async (tx) => {
      const open = await tx.db
        .selectFrom("source_conflicts")
        .select("id")
        .where("agent", "=", caller.name)
        .where("ruling", "is", null)
        .execute();
      if (open.length >= OPEN_REPORTS) {
        throw new AmbitError("too_many_pending", `${OPEN_REPORTS} of your reports still wait for a person.`, {
          status: 429,
        });
      }
      await this.#raise(tx, caller.name, { summary, statements, taint: caller.taint });
      return { status: "conflict_needs_user" as const };
    });
  }

  /** Brings the inbox in step with these folders: all that the node has. */
  async reconcile(folders: readonly string[]): Promise<void> {
    const facts = factConflicts(await this.#sources.library.call("withFacts", folders)).map((each) => ({
      ...each,
      taint: CLEAN,
    }));
    const open = facts.map((body: Body) => ({ agent: NODE, body }));
    const over: string[] = [];
    const stored = await this.#stored();
    for (const { id, agent, body, ruling } of stored) {
      if (body.fact !== undefined) {
        if (!ruling && !facts.some((each) => digestOf(each) === id)) over.push(id);
      } else if (await this.#stands(body, folders)) open.push({ agent, body });
      else over.push(id);
    }
    if (open.length + over.length === 0) return;
    await this.#kernel.commit(async (tx) => {
      for (const id of over) {
        await tx.db.deleteFrom("source_conflicts").where("id", "=", id).execute();
        await this.#kernel.inbox.withdraw(tx, `${CONFLICT}:${id}`);
      }
      for (const { agent, body } of open) await this.#raise(tx, agent, body);
    });
  }

  async #raise(tx: Tx, agent: string, body: Body): Promise<void> {
    const id = digestOf(body);
    const row = await tx.db.selectFrom("source_conflicts").select("ruling").where("id", "=", id).executeTakeFirst();
    if (row?.ruling) return;
    if (!row)
      await tx.db
        .insertInto("source_conflicts")
        .values({ id, agent, body: JSON.stringify(body), ruling: null, at: tx.now })
        .execute();
    const { fact, summary, statements } = body;
    const input = fact === undefined ? { summary, paths: statements.map(({ path }) => path) } : { fact, statements };
    const reasons = [
      {
        rule: "conflict_needs_user",
        message: "Sources disagree. Correct one of them, or decide this and give your ruling as the reason.",
      },
    ];
    await this.#kernel.inbox.raise(tx, {
      kind: CONFLICT,
      key: `${CONFLICT}:${id}`,
      agent,
      action: "report_conflict",
      input,
      reasons,
      data: id,
    });
  }

  /** A report is about certain versions. An edit to any of them ends it. */
  async #stands({ statements }: Body, folders: readonly string[]): Promise<boolean> {
    const cards = await this.#sources.library.call(
      "describe",
      folders,
      statements.map(({ path }) => path),
    );
    return covers(
      cards.map(({ path, digest }) => ({ path, value: digest })),
      statements,
    );
  }

  async #stored(): Promise<{ id: string; agent: string; body: Body; ruling?: string }[]> {
    const rows = await this.#kernel.store.db
      .selectFrom("source_conflicts")
      .selectAll()
      .orderBy("at")
      .orderBy("id")
      .execute();
    return rows.map(({ id, agent, body, ruling }) => ({
      id,
      agent,
      body: JSON.parse(body) as Body,
      ruling: ruling === null ? undefined : (JSON.parse(ruling) as string),
    }));
  }
}
