/** The frame of every page. Values pass through `html`, which escapes them, and only the notebook has a script. */
import { hash } from "node:crypto";
import { html, raw } from "hono/html";

export type Html = ReturnType<typeof html>;

const STYLE = `
:root{color-scheme:light dark;--ink:#1e2126;--soft:#585f69;--paper:#fcfbf8;--card:#f3f1ea;--rule:#dedbd1;--link:#1a569c;--warn:#fdf0cf}
@media(prefers-color-scheme:dark){:root{--ink:#e5e3de;--soft:#a4a9b1;--paper:#16181b;--card:#202328;--rule:#363a41;--link:#8dbbf3;--warn:#40330f}}
*{box-sizing:border-box}
body{margin:0 auto;max-width:44rem;padding:0 1.25rem 4rem;background:var(--paper);color:var(--ink);font:1rem/1.55 system-ui,sans-serif;overflow-wrap:anywhere}
body>header{display:flex;flex-wrap:wrap;gap:.25rem 1.25rem;align-items:baseline;padding:1.25rem 0;margin-bottom:2.25rem;border-bottom:1px solid var(--rule)}
body>header a{text-decoration:none}body>header a:first-child{margin-right:auto;color:inherit;font-weight:650}
a{color:var(--link);text-underline-offset:.15em}
h1{font-size:2rem;line-height:1.2;margin:.25rem 0 .75rem;letter-spacing:-.015em;text-wrap:balance}
h2{font-size:1.3rem;line-height:1.3;margin:2rem 0 .5rem}h3{font-size:1rem;margin:1.75rem 0 .5rem}
.prose{font:1.15rem/1.7 Charter,"Iowan Old Style",Georgia,serif}.prose h2,.prose h3{font-family:system-ui,sans-serif}
sup{line-height:0}sup a{font:.75rem system-ui,sans-serif;text-decoration:none}
.lead{font-size:1.2rem;color:var(--soft);margin:0 0 2rem}
.meta{color:var(--soft);font-size:.875rem;margin:.25rem 0}
blockquote{margin:.5rem 0;padding-left:1rem;border-left:3px solid var(--rule)}
pre,code{font:.85rem/1.5 ui-monospace,monospace}pre{white-space:pre-wrap;background:var(--card);padding:.75rem;border-radius:6px}
table{border-collapse:collapse}td,th{border:1px solid var(--rule);padding:.25rem .6rem}
.notice{background:var(--warn);padding:.75rem 1rem;border-radius:6px}
.work{margin-top:3.5rem;border-top:2px solid var(--ink)}.work li{margin-bottom:1rem}.work li p{margin:.25rem 0}
li:target{background:var(--card);box-shadow:0 0 0 .2rem var(--card);border-radius:3px}
.rows{list-style:none;padding:0;margin:0}.rows>li{padding:.7rem 0;margin:0;border-bottom:1px solid var(--rule)}.rows p{margin:.15rem 0}.rows h2{margin:.25rem 0}.rows h2 a{text-decoration:none}
.said{white-space:pre-wrap}
.chips{display:flex;flex-wrap:wrap;gap:.4rem;margin:.75rem 0}.chips a{padding:.15rem .7rem;border-radius:1rem;background:var(--card);font-size:.875rem;text-decoration:none}
.chips [aria-current]{background:var(--ink);color:var(--paper)}
summary{cursor:pointer;color:var(--link)}`;

const POLICY = `default-src 'none'; style-src 'sha256-${hash("sha256", STYLE, "base64")}'; img-src data:; base-uri 'none'; form-action 'none'`;

export interface Frame {
  readonly site: string;
  readonly title: string;
  readonly description?: string;
  readonly home: string;
  readonly feed: string;
  readonly notebook?: string;
  /** Fixed text, and the only script that the page's policy allows. */
  readonly script?: string;
}

export async function page(frame: Frame, content: Html): Promise<string> {
  const { site, title, description, home, feed, notebook, script } = frame;
  const policy = script ? `${POLICY}; script-src 'sha256-${hash("sha256", script, "base64")}'` : POLICY;
  return String(
    await html`<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">
<meta http-equiv="content-security-policy" content="${policy}"><meta name="referrer" content="no-referrer">
<title>${title === site ? site : `${title} · ${site}`}</title>${description && html`<meta name="description" content="${description}">`}
<link rel="icon" href="data:,"><link rel="alternate" type="application/rss+xml" title="${site}" href="${feed}"><style>${raw(STYLE)}</style>${script && html`<script>${raw(script)}</script>`}</head>
<body><header><a href="${home}">${site}</a>${notebook && html`<a href="${notebook}">Notebook</a>`}<a href="${feed}">Feed</a></header>
<main>${content}</main></body></html>`,
  );
}

const DAY = new Intl.DateTimeFormat("en-GB", { dateStyle: "long", timeZone: "UTC" });

export const day = (at: string): Html => html`<time datetime="${at}">${DAY.format(new Date(at))}</time>`;

/** A document's path or a commit is shown, but is no link. */
export const sourceLink = (url: string, title: string): Html =>
  /^https?:\/\//.test(url) ? html`<a href="${url}" rel="nofollow">${title}</a>` : html`${title} (${url})`;
