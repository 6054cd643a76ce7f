import { z } from "zod";
import type { Tx } from "../../../kernel/log/committer.ts";
import { Deferral } from "../../../services/jobs/index.ts";
import { findingsByIds } from "../branches.ts";
import { areIndependent, type Review, review } from "../citations.ts";
import { pageText } from "../crawl/pages.ts";
import { DRAFT_SLOT } from "../editorial.ts";
import { getObject, lastEvent, listObjects } from "../journal.ts";
import type { Behaviour } from "../lab.ts";
import type { Authorship, Branch, Finding, PublicPost } from "../objects.ts";
import { propose } from "../proposals.ts";
import type { Shift } from "../shift.ts";

const ATTEMPTS = 3;
const line = (most: number) =>
  z
    .string()
    .trim()
    .min(1)
    .max(most)
    .regex(/^\P{Cc}*$/u, "One line of text");
const answer = z.object({ title: line(150), summary: line(400), body: z.string().min(1).max(30_000) });
type Footnoted = Finding & { readonly finding: string };
type Written = z.output<typeof answer> & Authorship;

/** Gathers all that would become public, from what the post really cites. */
async function freeze({ lab, order }: Shift, { db }: Tx, written: Written, cited: Finding[]): Promise<PublicPost> {
  const ids = new Set([order.branch ?? "", ...cited.map(({ branch }) => branch)]);
  const branches = await Promise.all([...ids].map((id) => getObject(db, id, "branch")));
  const threads = lab.settings.showConversation ? branches : [];
  const talk = (await Promise.all(threads.map((branch) => lab.messages(db, branch, { limit: 100 }))))
    .flat()
    .filter(({ role }) => role === "user" || role === "assistant");
  const earlier = await listObjects(db, "artifact", { branch: order.branch, kind: "blog_draft", after: 0 });
  const authors = [...branches, ...cited, ...talk.map(({ data }) => (data ?? {}) as Authorship), written];
  return {
    title: written.title,
    summary: written.summary,
    kind: order.text ?? "note",
    body: written.body,
    evidence: cited.map(({ id, text, quote, url, title, digest }) => ({ id, text, quote, url, title, digest })),
    branches: branches.map(({ id, title, intent }) => ({ id, title, intent })),
    conversation: talk.map(({ author, text }) => ({ author, text })),
    earlierDrafts: earlier.filter(({ post }) => post).map(({ title, at, status }) => ({ title, at, status })),
    models: [...new Set(authors.flatMap(({ model }) => model ?? []))],
    lastEvent: await lastEvent(db),
  };
}

async function record(
  shift: Shift,
  tx: Tx,
  branch: Branch,
  written: Written,
  verdict: Review,
  offered: readonly Footnoted[],
): Promise<void> {
  const { lab, order, mission } = shift;
  const { title, body: content, model, seams } = written;
  const { evidence, directions } = order;
  const common = {
    mission: mission.id,
    branch: branch.id,
    kind: "blog_draft",
    title,
    content,
    model,
    seams,
    evidence,
    directions,
  };
  if (verdict.faults.length > 0) {
    const fields = { ...common, status: "refused", review: verdict.faults };
    await lab.journal.create(tx, "artifact", fields, "A draft failed its citation checks, and was not proposed.");
    return lab.say(
      tx,
      branch,
      "notice",
      `The draft was not proposed. /draft tries again.\n${verdict.faults.join("\n")}`,
    );
  }
  const cited = verdict.cited.flatMap((footnote) => offered.find(({ id }) => id === footnote) ?? []);
  const post = await freeze(shift, tx, written, cited);
  const fields = { ...common, status: "proposed", post, review: verdict.notes };
  const subject = await lab.journal.create(tx, "artifact", fields, `Drafted: ${title}`);
  const { labels, readers } = mission.taint;
  const guarded = readers.length > 0 || labels.includes("confidential");
  await propose(lab, tx, {
    kind: "publish",
    subject,
    title: `publish: ${title}`,
    rationale: `Approving makes all of this public, with your name and the time. See the page: ambit lab preview ${subject.id}`,
    evidence: cited.map(({ finding }) => finding),
    shown: post,
    warnings: [
      ...(guarded ? [`It quotes the source ${mission.source}, which the public cannot read.`] : []),
      ...verdict.notes,
    ],
  });
}

export const draft: Behaviour = async (shift) => {
  const { lab, job, db, order, seams } = shift;
  const pending = await listObjects(db, "decision", { status: "pending", kind: "publish" });
  if (!order.requested && pending.length >= seams.setting("maxDraftsPending")) {
    await job.commit((tx) => lab.capped(tx, DRAFT_SLOT, "Drafting waits: the maxDraftsPending cap is reached."));
    throw new Deferral({ waitsFor: DRAFT_SLOT });
  }
  // A footnote is a number, which a model copies more surely than an id.
  const findings = (await findingsByIds(db, order.evidence ?? [])).map(
    (each, at): Footnoted => ({ ...each, id: String(at + 1), finding: each.id }),
  );
  const branch = await getObject(db, order.branch ?? "", "branch");
  const others = [...new Set(findings.map((each) => each.branch))].filter((id) => id !== branch.id);
  const branches = [branch, ...(await Promise.all(others.map((id) => getObject(db, id, "branch"))))];
  const directions = [...branches.flatMap((each) => each.directions), ...(order.directions ?? [])];
  const spoken = await Promise.all(branches.map((each) => lab.messages(db, each, { limit: 1000 })));
  const steered = directions.length > 0 || spoken.flat().some(({ role }) => role === "command");
  const measured = findings.filter(({ url }) => url.startsWith("commit:")).map(({ id }) => id);
  const evidence = await Promise.all(
    findings.map(async (each) => ({ ...each, page: await pageText(db, each.digest) })),
  );
  const input = {
    kind: order.text,
    questions: branches.map(({ intent }) => intent),
    directions,
    evidence: findings.map(({ id, text, quote, url, title, stance }) => ({ id, text, quote, url, title, stance })),
    provenance: { independent: areIndependent(findings), autonomous: !steered, proven: measured.length > 0 },
  };
  for (let attempt = 1, retry = {}; ; attempt++) {
    const written = await shift.ask("draft", { ...input, ...retry }, answer, String(attempt));
    const verdict = review(written, evidence, { steered, measured });
    if (verdict.faults.length === 0 || attempt === ATTEMPTS)
      return (tx) => record(shift, tx, branch, written, verdict, findings);
    retry = { previous: written.body, faults: verdict.faults };
  }
};

export const publish: Behaviour = async (shift) => {
  await shift.call("publish_post", { decision: shift.order.subject });
  return () => {};
};
