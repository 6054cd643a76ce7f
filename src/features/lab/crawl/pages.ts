/** Reading a page for a mission, and keeping it by digest. */
import { hash } from "node:crypto";
import type { Tx } from "../../../kernel/log/committer.ts";
import type { Db } from "../../../platform/store/store.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { clip } from "../../../protocols/text.ts";
import { deferralFor } from "../../../services/jobs/index.ts";
import { listObjects } from "../journal.ts";
import type { Shift } from "../shift.ts";
import type { Fetched } from "./fetcher.ts";

export type Kept = Omit<Fetched, "text"> & { readonly digest: string };
export type Visit = Kept | { readonly failure: string };

export async function pageText(db: Db, digest: string): Promise<string> {
  const row = db.selectFrom("lab_pages").select("text").where("digest", "=", digest);
  return JSON.parse((await row.executeTakeFirstOrThrow()).text) as string;
}

export async function keepText(tx: Tx, text: string): Promise<string> {
  const digest = hash("sha256", text);
  const row = tx.db.insertInto("lab_pages").values({ digest, text: JSON.stringify(text) });
  await row.onConflict((conflict) => conflict.column("digest").doNothing()).execute();
  return digest;
}

export const keyOf = (...parts: readonly string[]): string => hash("sha256", JSON.stringify(parts), "base64url");

async function keep({ lab, mission }: Shift, tx: Tx, { text, links, ...page }: Fetched): Promise<Kept> {
  const digest = await keepText(tx, lab.kernel.secrets.redact(text));
  const fields = {
    url: page.url,
    author: page.author?.slice(0, 200),
    title: clip(page.title || page.url, 200),
    digest,
  };
  const key = keyOf(mission.id, page.url);
  const [known] = await listObjects(tx.db, "source", { key });
  const place = { mission: mission.id, key, labels: mission.taint.labels };
  if (!known) await lab.journal.create(tx, "source", { ...place, ...fields }, `Read ${page.url}`);
  else if (known.digest !== digest) await lab.journal.change(tx, known, fields, `${page.url} has changed.`);
  return { ...fields, links };
}

/** Whether an error is about the job or the node, and so says nothing of the page. */
export const interrupts = (error: unknown): boolean =>
  !(error instanceof AmbitError) ||
  deferralFor(error) !== undefined ||
  ["cancelled", "unavailable", "log_unavailable", "unauthenticated"].includes(error.code);

/** Reads a web address or a document's path, once a job. A failure becomes an observation. */
export function visit(shift: Shift, url: string, within?: string): Promise<Visit> {
  const { lab, mission, job, order } = shift;
  return shift.once<Visit>(`visit ${url}`, async () => {
    let page: Fetched;
    try {
      page = await (/^https?:/.test(url)
        ? shift.call<Fetched>("lab_fetch", { mission: mission.id, url, within })
        : shift.call<Fetched>("lab_read_document", { mission: mission.id, path: url }));
    } catch (error) {
      if (interrupts(error)) throw error;
      const { code, message } = error as AmbitError;
      const text = `Could not read ${url}: ${message}`;
      const fields = { mission: mission.id, branch: order.branch ?? "", kind: "failure", url, text };
      await job.commit((tx) => lab.journal.create(tx, "observation", fields, text));
      return { failure: code };
    }
    return job.commit((tx) => keep(shift, tx, page));
  });
}
