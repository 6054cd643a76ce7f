import { z } from "zod";
import type { AmbitError } from "../../../protocols/problem.ts";
import { endTask, findingsOf } from "../branches.ts";
import { normalise, spansOf } from "../citations.ts";
import { interrupts, type Kept, pageText, visit } from "../crawl/pages.ts";
import { addressesIn, addressOf } from "../crawl/urls.ts";
import { findObject, getObject, listObjects } from "../journal.ts";
import type { Behaviour } from "../lab.ts";
import type { Shapes } from "../objects.ts";
import { runBehaviours } from "../sandboxed.ts";
import type { Shift } from "../shift.ts";

/** A long page is read in parts, which overlap so that no sentence is only ever seen cut. */
const PART = 40_000;
const OVERLAP = 1000;
const MAX_PARTS = 10;

const choice = z.object({ urls: z.array(z.string()) });
const extract = z.object({
  findings: z
    .array(
      z.object({
        text: z.string().min(1).max(2000),
        quote: z.string().max(2000),
        stance: z.enum(["supports", "contradicts", "context"]).default("context"),
      }),
    )
    .max(20),
});

interface Question {
  readonly question: string;
  readonly claim?: string;
  readonly directions: readonly string[];
}

/** What the operator named comes first, so the cap can never displace it. The latest direction leads. */
async function chooseSources(shift: Shift, question: Question, origin: string | undefined): Promise<string[]> {
  const known = (await listObjects(shift.db, "source", { mission: shift.mission.id, limit: 200 })).map(
    ({ url, title }) => ({ url, title }),
  );
  const { urls } = await shift.ask("sources", { ...question, known }, choice);
  const suggested = urls.flatMap((url) => (known.some((page) => page.url === url) ? url : (addressOf(url) ?? [])));
  const named = question.directions.toReversed().flatMap(addressesIn);
  return [...new Set([...named, ...(origin ? [origin] : []), ...suggested])].slice(
    0,
    shift.seams.setting("researchFetches"),
  );
}

async function examine(shift: Shift, question: Question, { url, title, author, digest }: Kept) {
  const text = await pageText(shift.db, digest);
  const isInPage = spansOf(text);
  const found: Shapes["observation"][] = [];
  let discarded = 0;
  for (let part = 0; part < MAX_PARTS && part * PART < text.length; part++) {
    const page = { url, title, text: text.slice(part * PART, (part + 1) * PART + OVERLAP) };
    const { findings, ...authorship } = await shift.ask(
      "research",
      { ...question, page },
      extract,
      `${digest} ${part}`,
    );
    for (const finding of findings) {
      if (isInPage(finding.quote)) found.push({ ...finding, ...authorship, url, title, author, digest });
      else discarded++;
    }
  }
  return { found, discarded, cut: text.length > MAX_PARTS * PART + OVERLAP };
}

export const research: Behaviour = async (shift) => {
  const { lab, db, mission, order } = shift;
  const task = await getObject(db, order.subject ?? "", "task");
  const branch = await getObject(db, task.branch, "branch");
  const claim = await findObject(db, branch.claim ?? "", "observation");
  const question = { question: branch.intent, claim: claim?.text, directions: task.directions };
  const results = new Map<string, Awaited<ReturnType<typeof examine>>>();
  let urls: string[] = [];
  const read = async (): Promise<void> => {
    urls = await chooseSources(shift, question, claim?.url);
    for (const url of urls) {
      const page = await visit(shift, url);
      if ("digest" in page && !results.has(page.digest)) results.set(page.digest, await examine(shift, question, page));
    }
  };
  // The pages that were read before a failure are paid for, so their findings are kept.
  const failure = await shift.watched(shift.seams.setting("stallSeconds"), read).catch((error: AmbitError) => {
    if (interrupts(error) || error.code === "internal" || error.code === "job_lost") throw error;
    return error;
  });
  return async (tx) => {
    const all = [...results.values()];
    const identity = ({ url, quote = "" }: Shapes["observation"]): string => `${url} ${normalise(quote)}`;
    const seen = new Set((await findingsOf(tx.db, branch)).map(identity));
    const place = { mission: mission.id, branch: branch.id, kind: "finding", status: "new" };
    const earlier = seen.size;
    for (const finding of all.flatMap(({ found }) => found)) {
      if (seen.has(identity(finding))) continue;
      seen.add(identity(finding));
      await lab.journal.create(tx, "observation", { ...finding, ...place }, `Finding: ${finding.text}`);
    }
    const discarded = all.reduce((sum, each) => sum + each.discarded, 0);
    const outcome =
      `Read ${all.length} of ${urls.length} pages. New findings: ${seen.size - earlier}. ` +
      `Discarded because the quotation is not in the page: ${discarded}.` +
      (all.some(({ cut }) => cut) ? ` A page was read only to its ${MAX_PARTS * PART}th character.` : "");
    if (failure) {
      const reason = await lab.fault(tx, place, failure.code, `research: ${failure.message}`);
      return endTask(lab, tx, task.id, failure.code === "stalled" ? "blocked" : "failed", `${outcome}\n${reason}`);
    }
    await endTask(lab, tx, task.id, all.length > 0 ? "done" : "blocked", outcome);
    await runBehaviours(lab, tx, mission, branch, await findingsOf(tx.db, branch));
  };
};
