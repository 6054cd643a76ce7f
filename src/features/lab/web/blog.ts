/** The blog's pages and feed, for the node to serve and for a static site. */
import { Feed } from "feed";
import { html, raw } from "hono/html";
import { publicUrl } from "../../../kernel/config/server.ts";
import type { Lab } from "../lab.ts";
import { renderBody } from "../markdown.ts";
import type { PublicPost } from "../objects.ts";
import { day, type Frame, type Html, page, sourceLink } from "./layout.ts";
import { type Listing, latestPosts, listingOf, type Proof, type Published, proofOf } from "./posts.ts";

/** Where the pages are, as seen from the one being made. */
interface Links extends Pick<Frame, "home" | "feed" | "notebook"> {
  post(slug: string): string;
}

export const POSTS_A_PAGE = 30;

export const servedLinks = (lab: Lab): Links => ({
  home: "/blog",
  feed: "/feed.xml",
  notebook: lab.settings.open.includes("notebook") ? "/lab" : undefined,
  post: (slug) => `/posts/${slug}`,
});

export const siteOf = (lab: Lab): string => lab.settings.title ?? lab.kernel.config.name;

function decisionPart({ approvedBy, at, decision, digest }: Published, proof: Proof, file: string): Html {
  return html`<p>Approved for publication by ${approvedBy} on ${day(at)} (decision <code>${decision}</code>).</p>
<h3>Log proof</h3>
<p>Entry ${proof.index} of the node's append-only log records that approval, with this digest of all the above: <code>${digest}</code>. <a href="${file}">The post and its proof as JSON</a>.</p>
<details><summary>Entry, inclusion proof and signed checkpoint</summary><pre>${proof.leaf}</pre><pre>${proof.proof.join("\n")}</pre><pre>${proof.checkpoint}\n${proof.key}</pre></details>`;
}

function article(post: PublicPost, dateline: Html, decision: Html, changed: readonly string[] = []): Html {
  const cited = post.evidence.map(({ id }) => id);
  const evidence = post.evidence.map(
    (
      { id, text, quote, url, title, digest },
      at,
    ) => html`<li id="evidence-${at + 1}"><p>${text}</p><blockquote>“${quote}”</blockquote>
<p class="meta">${sourceLink(url, title)} · stored copy <code title="${digest}">${digest.slice(0, 12)}</code>${changed.includes(id) && html` · <strong>no longer in the source</strong>`}</p></li>`,
  );
  const talk = post.conversation.map(
    ({ author, text }) => html`<li><p class="meta">${author}</p><p class="said">${text}</p></li>`,
  );
  const drafts = post.earlierDrafts.map(
    ({ title, at, status }) => html`<li>${title} <span class="meta">${day(at)} · ${status}</span></li>`,
  );
  return html`<article><p class="meta">${dateline} · ${post.kind}</p><h1>${post.title}</h1><p class="lead">${post.summary}</p>
${changed.length > 0 && html`<p class="notice">The evidence has changed since this was published. <a href="#work">Show the work</a> marks each quotation that its source no longer holds.</p>`}
${post.models.includes("scripted") && html`<p class="notice">A scripted model wrote this: its replies came from a file.</p>`}
<div class="prose">${raw(renderBody(post.body, cited))}</div></article>
<section class="work" id="work"><h2>Show the work</h2>
<p class="meta">Written with ${post.models.join(", ")}, as of event ${post.lastEvent}. Each quotation was checked against a stored copy of its source.</p>
<h3>Evidence</h3><ol>${evidence}</ol>
<h3>${post.branches.length > 1 ? "Branches" : "Branch"}</h3>${post.branches.map(({ title, intent }) => html`<p><strong>${title}</strong><br>${intent}</p>`)}
<h3>Conversation</h3>${talk.length > 0 ? html`<ul class="rows">${talk}</ul>` : html`<p>None is published.</p>`}
<h3>Earlier drafts</h3>${drafts.length > 0 ? html`<ul>${drafts}</ul>` : html`<p>None.</p>`}
<h3>Decision</h3>${decision}</section>`;
}

const frameOf = (lab: Lab, links: Links, { title, summary }: PublicPost): Frame => ({
  ...links,
  site: siteOf(lab),
  title,
  description: summary,
});

export async function postPage(lab: Lab, published: Published, links = servedLinks(lab)): Promise<string> {
  const { post, at, changed, slug } = published;
  const decision = decisionPart(
    published,
    await proofOf(lab.kernel, published),
    `${links.post(slug).replace(/\/index\.html$/, "")}/proof.json`,
  );
  return page(frameOf(lab, links, post), article(post, day(at), decision, changed));
}

export function previewPage(lab: Lab, post: PublicPost): Promise<string> {
  const decision = html`<p>Not yet approved. Your name, the time and a log proof will stand here.</p>`;
  return page(frameOf(lab, servedLinks(lab), post), article(post, html`Preview`, decision));
}

export async function proofFile(lab: Lab, published: Published): Promise<string> {
  return JSON.stringify({ post: published.post, ...(await proofOf(lab.kernel, published)) }, null, 2);
}

export function indexPage(
  lab: Lab,
  posts: readonly Listing[],
  older?: string,
  links = servedLinks(lab),
): Promise<string> {
  const site = siteOf(lab);
  const rows = posts.map(
    ({
      slug,
      at,
      title,
      summary,
      kind,
      changed,
    }) => html`<li><p class="meta">${day(at)} · ${kind}${changed.length > 0 && " · evidence has changed"}</p>
<h2><a href="${links.post(slug)}">${title}</a></h2><p>${summary}</p></li>`,
  );
  const content = html`<h1>Posts</h1><p class="lead">Researched by an agent, checked against their sources, and approved by a person.</p>
<ul class="rows">${rows}</ul>${older && html`<p><a href="${older}">Older posts</a></p>`}`;
  return page({ ...links, site, title: site }, content);
}

/** RSS. A reader takes an item's description as HTML, so the summary is escaped for that too. */
export function feedOf(
  lab: Lab,
  posts: readonly Listing[],
  base = publicUrl(lab.kernel),
  home = `${base}/blog`,
): string {
  const title = siteOf(lab);
  const updated = new Date(posts[0]?.at ?? 0);
  const feed = new Feed({
    title,
    id: home,
    link: home,
    description: `Research posts from ${title}`,
    updated,
    generator: "Ambit",
  });
  // XML cannot carry some characters at all, and "]]>" would end the section that holds the text.
  const text = (value: string): string =>
    value
      .toWellFormed()
      .replace(/[\p{Cc}\uFFFE\uFFFF]/gu, " ")
      .replaceAll("]]>", "]] >");
  for (const { slug, at, ...post } of posts) {
    const link = `${base}/posts/${slug}`;
    const description = text(String(html`${post.summary}${post.models.includes("scripted") && " (Scripted model.)"}`));
    feed.addItem({ title: text(post.title), id: link, link, date: new Date(at), description });
  }
  return feed.rss2();
}

/** Its links are relative, so it works from any folder. */
export async function staticSite(lab: Lab, url = publicUrl(lab.kernel)): Promise<Record<string, string>> {
  const posts = await latestPosts(lab.kernel, { limit: 100_000 });
  const from = (root: string): Links => ({
    home: `${root}index.html`,
    feed: `${root}feed.xml`,
    post: (slug) => `${root}posts/${slug}/index.html`,
  });
  const base = url.replace(/\/$/, "");
  const listings = posts.map(listingOf);
  const files: Record<string, string> = {
    "index.html": await indexPage(lab, listings, undefined, from("")),
    "feed.xml": feedOf(lab, listings.slice(0, POSTS_A_PAGE), base, `${base}/`),
  };
  for (const each of posts) {
    files[`posts/${each.slug}/index.html`] = await postPage(lab, each, from("../../"));
    files[`posts/${each.slug}/proof.json`] = await proofFile(lab, each);
  }
  return files;
}
