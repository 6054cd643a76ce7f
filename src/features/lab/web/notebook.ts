/** The notebook, read-only. It shows what the reading actions give this caller, and nothing else. */
import { html } from "hono/html";
import type { Actions, ResultOf } from "../../../kernel/action.ts";
import { queryInput, type RouteContext, resultFor } from "../../../kernel/routes.ts";
import type { Lab } from "../lab.ts";
import { servedLinks, siteOf } from "./blog.ts";
import { type Html, page, sourceLink } from "./layout.ts";

const FILTERS = ["source", "observation", "branch", "evaluation", "decision", "post", "error"];

/** A server never sees a fragment, so the page itself turns `#branch=ID` into `?branch=ID`. */
const FOLLOW_FRAGMENT =
  '(onhashchange=()=>{if(/^#branch=\\w+$/.test(location.hash))location.replace("/lab?"+location.hash.slice(1))})()';

function address(query: Record<string, unknown>): string {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return given.length > 0 ? `/lab?${new URLSearchParams(given as [string, string][])}` : "/lab";
}

function branchPart(branch: ResultOf<"get_branch">): Html {
  const findings = branch.observations.filter(({ kind }) => kind === "finding");
  const evidence = findings.map(
    ({ id, text, quote, url = "", title = "", stance }) =>
      html`<li id="${id}"><p>${text}</p><blockquote>“${quote}”</blockquote><p class="meta">${stance && `${stance} · `}${sourceLink(url, title)}</p></li>`,
  );
  const talk = branch.messages.map(
    ({ author, text }) => html`<li><p class="meta">${author}</p><p class="said">${text}</p></li>`,
  );
  return html`<p class="meta"><a href="/lab">All branches</a> · ${branch.kind} · ${branch.status}</p><h2>${branch.title}</h2><p>${branch.intent}</p>
${evidence.length > 0 && html`<h3>Evidence</h3><ul class="rows">${evidence}</ul>`}
${talk.length > 0 && html`<h3>Conversation</h3><ul class="rows">${talk}</ul>`}`;
}

export async function notebookPage(lab: Lab, c: RouteContext): Promise<string> {
  const read = <Name extends keyof Actions>(name: Name, input: object = {}) => resultFor(c, name, input);
  const { branch, type, cursor } = queryInput(c, ["cursor"]);
  const [status, pending, feed, branches, opened] = await Promise.all([
    read("get_status"),
    read("get_pending_decisions"),
    read("get_feed", { branch_id: branch, type, cursor }),
    branch ? [] : read("list_branches", { limit: 20 }),
    branch ? read("get_branch", { branch_id: branch }) : undefined,
  ]);
  const linked = (id: string, text: string): Html =>
    id ? html`<a href="${address({ branch: id })}">${text}</a>` : html`${text}`;
  const waiting = pending
    .filter((each) => !branch || each.branch === branch)
    .map((each) => html`<li>${linked(each.branch, `Asks to ${each.title}`)}</li>`);
  const inquiries = branches.map(
    ({ id, title, status }) => html`<li>${linked(id, title)} <span class="meta">${status}</span></li>`,
  );
  const chips = [undefined, ...FILTERS].map(
    (each) =>
      html`<a href="${address({ branch, type: each })}#feed" ${each === type && html`aria-current="page"`}>${each ? `${each}${each === "branch" ? "es" : "s"}` : "all"}</a>`,
  );
  const entries = feed.entries.map(
    ({ seq, at, actor, summary, branch: own }) => html`<li id="event-${seq}"><p>${summary}</p>
<p class="meta"><a href="${address({ branch, cursor: seq + 1 })}#event-${seq}">#${seq}</a> · <time datetime="${at}">${at.slice(0, 16).replace("T", " ")} UTC</time> · ${actor}${own && !branch && html` · ${linked(own, "branch")}`}</p></li>`,
  );
  const content = html`<h1>Notebook</h1><p class="lead" role="status">${status.state === "live" ? "live" : "paused"} · $${status.usd.toFixed(2)}/$${status.usdCap.toFixed(2)}</p>
${!branch && status.missions.map(({ statement, url, source }) => html`<p>${statement} <span class="meta">${url ?? source}</span></p>`)}
${waiting.length > 0 && html`<h2>Waiting for the operator</h2><ul class="rows">${waiting}</ul>`}
${opened && branchPart(opened)}${inquiries.length > 0 && html`<h2>Branches</h2><ul class="rows">${inquiries}</ul>`}
<h2 id="feed">Feed</h2><nav class="chips" aria-label="Filter">${chips}</nav>${entries.length > 0 ? html`<ul class="rows">${entries}</ul>` : html`<p>Nothing yet.</p>`}
${feed.next !== undefined && html`<p><a href="${address({ branch, type, cursor: feed.next })}#feed">Older</a></p>`}`;
  return page({ ...servedLinks(lab), site: siteOf(lab), title: "Notebook", script: FOLLOW_FRAGMENT }, content);
}
