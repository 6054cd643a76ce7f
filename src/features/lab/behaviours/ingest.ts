import { spansOf } from "../citations.ts";
import { claimsIn } from "../crawl/claims.ts";
import { interrupts, type Kept, keyOf, pageText, visit } from "../crawl/pages.ts";
import { sameSite } from "../crawl/urls.ts";
import { listObjects } from "../journal.ts";
import type { Behaviour } from "../lab.ts";
import type { Shift } from "../shift.ts";

const NOT_A_PAGE = /\.(png|jpe?g|gif|webp|svg|ico|pdf|zip|gz|mp[34]|css|js|json|xml|woff2?)$/i;
const GONE = ["http_404", "http_410", "not_found"];

async function noteClaims({ lab, job, db, mission, seams }: Shift, { url, digest }: Kept): Promise<void> {
  const text = await pageText(db, digest);
  // A document's paragraphs may be wrapped.
  const prose = mission.source ? text.replace(/^(#.*)$/gm, "\n$1\n").replace(/(?<=\S)\n(?=[^\s*-])/g, " ") : text;
  const claims = claimsIn(prose).slice(0, seams.setting("claimsPerPage"));
  await job.commit(async (tx) => {
    for (const claim of claims) {
      const fields = { mission: mission.id, kind: "claim", key: keyOf(mission.id, claim), text: claim, url, digest };
      if ((await listObjects(tx.db, "observation", { key: fields.key })).length === 0)
        await lab.journal.create(tx, "observation", fields, `Claim: ${claim}`);
    }
  });
}

function listed(shift: Shift, url?: string): Promise<string[]> {
  const input = { mission: shift.mission.id, ...(url && { url }) };
  return shift.once("listed", () =>
    shift.call<string[]>(url ? "lab_read_sitemap" : "lab_list_documents", input).catch((error: unknown) => {
      if (!url || interrupts(error)) throw error;
      return [];
    }),
  );
}

/** Breadth first. The sitemap's pages count as one link from the start. Gives how many pages it read. */
async function crawl(shift: Shift): Promise<number> {
  const { mission, seams } = shift;
  const [limit, deepest] = [seams.setting("crawlPages"), seams.setting("crawlDepth")];
  const depths = new Map((mission.url ? [mission.url] : await listed(shift)).map((url) => [url, 0]));
  const read = new Set<string>();
  let [site, tried]: [string | undefined, number] = [undefined, 0];
  for (const [url, depth] of depths) {
    if (read.has(url)) continue;
    if (tried++ === limit) break;
    const page = await visit(shift, url, site);
    if ("failure" in page || read.has(page.url)) continue;
    read.add(page.url);
    await noteClaims(shift, page);
    if (!mission.url) continue;
    site ??= page.url;
    if (depth === deepest) continue;
    for (const link of [...page.links, ...(depth === 0 ? await listed(shift, site) : [])])
      if (sameSite(link, site) && !depths.has(link) && !NOT_A_PAGE.test(link)) depths.set(link, depth + 1);
  }
  return read.size;
}

/** Flags each post with a quotation that its source no longer holds. A page that is only unreachable changes nothing. */
async function recheckPosts(shift: Shift): Promise<void> {
  const { lab, job, db, mission } = shift;
  for (const post of await listObjects(db, "post", { mission: mission.id })) {
    const changed: string[] = [];
    for (const { id, url, quote } of post.post.evidence.filter((each) => !each.url.startsWith("commit:"))) {
      const page = await visit(shift, url);
      const gone =
        "failure" in page
          ? GONE.includes(page.failure) || post.changed.includes(id)
          : !spansOf(await pageText(db, page.digest))(quote);
      if (gone) changed.push(id);
    }
    if (changed.join() === post.changed.join()) continue;
    const status = changed.length > 0 ? "flagged" : "published";
    const summary = `The evidence of “${post.post.title}” ${changed.length > 0 ? "has changed" : "stands again"}.`;
    await job.commit((tx) => lab.journal.change(tx, post, { changed, status }, summary));
  }
}

export const ingest: Behaviour = async (shift) => {
  const { lab, mission } = shift;
  const pages = await crawl(shift);
  await recheckPosts(shift);
  return async (tx) => {
    await lab.journal.change(tx, mission, {}, `The crawl read ${pages} ${pages === 1 ? "page" : "pages"}.`);
    await lab.order(tx, "plan", { mission: mission.id }, mission.id);
  };
};
