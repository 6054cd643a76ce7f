/** Making an approved draft public. */
import { hash } from "node:crypto";
import type { Call } from "../../kernel/action.ts";
import { publicUrl } from "../../kernel/config/server.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { canonicalJson } from "../../protocols/jcs.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { publications } from "../../services/publications/index.ts";
import { getObject, listObjects, noSuch } from "./journal.ts";
import type { Lab } from "./lab.ts";

async function freeSlug(tx: Tx, title: string): Promise<string> {
  const words = title
    .normalize("NFKD")
    .replace(/\p{M}|['’]/gu, "")
    .toLowerCase()
    .match(/[a-z0-9]+/g) ?? ["post"];
  const stem = words.join("-").slice(0, 80).replace(/-$/, "");
  for (let copy = 1; ; copy++) {
    const slug = copy === 1 ? stem : `${stem}-${copy}`;
    if ((await listObjects(tx.db, "post", { key: slug })).length === 0) return slug;
  }
}

/** The call's log entry names the decision, its person and the content's digest, and so is the post's proof. */
export async function publish({ kernel, journal }: Lab, tx: Tx, call: Call, id: string): Promise<{ slug: string }> {
  const { kind, status, subject, resolvedBy: by } = await getObject(tx.db, id, "decision");
  if (kind !== "publish" || status !== "approved" || !by)
    throw new AmbitError("forbidden", "No person has approved this draft.");
  const { post, mission, branch } = await getObject(tx.db, subject, "artifact");
  if (!post) throw noSuch("proposed draft", subject);
  // A crash may have come between this call and the end of its job.
  const done = (await listObjects(tx.db, "post", { branch })).find(({ decision }) => decision === id);
  if (done) return { slug: done.key };
  const [slug, digest] = [await freeSlug(tx, post.title), hash("sha256", canonicalJson(post))];
  call.annotate({ item: id, approvedBy: by, digest, slug });
  const place = { mission, branch, key: slug, kind: post.kind, status: "published" };
  const fields = { ...place, post, digest, trace: call.id, decision: id, approvedBy: by, changed: [] };
  const { at } = await journal.create(tx, "post", fields, `Published: ${post.title}`, by);
  const url = `${publicUrl(kernel)}/posts/${slug}`;
  await kernel.use(publications).announce(tx, { title: post.title, summary: post.summary, slug, url, publishedAt: at });
  return { slug };
}
