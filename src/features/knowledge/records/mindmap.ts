import { html, raw } from "hono/html";
import { z } from "zod";

const MOST_NODES = 2000;
const MOST_DEPTH = 20;

export interface MapNode {
  readonly label: string;
  readonly cites?: readonly string[];
  readonly issues?: readonly string[];
  readonly children?: readonly MapNode[];
}

export const oneLine = (max: number) =>
  z
    .string()
    .trim()
    .min(1)
    .max(max)
    .regex(/^[^\r\n\u2028\u2029\0]*$/, "Must be one line");

const nodeSchema: z.ZodType<MapNode, MapNode> = z.strictObject({
  label: oneLine(500),
  cites: z.array(oneLine(4096)).max(50).optional().describe("Canonical documents."),
  issues: z.array(oneLine(200)).max(50).optional().describe("Issue ids."),
  get children() {
    return z.array(nodeSchema).optional();
  },
});

export const everyNode = (nodes: readonly MapNode[]): MapNode[] =>
  nodes.flatMap((node) => [node, ...everyNode(node.children ?? [])]);
const depthOf = (nodes: readonly MapNode[]): number =>
  nodes.reduce((most, { children = [] }) => Math.max(most, 1 + depthOf(children)), 0);

export const nodesSchema = z
  .array(nodeSchema)
  .min(1)
  .refine(
    (nodes) => everyNode(nodes).length <= MOST_NODES && depthOf(nodes) <= MOST_DEPTH,
    `A map has at most ${MOST_NODES} nodes, ${MOST_DEPTH} deep`,
  );

/** A nested Markdown list. After its label, a line has each document as `` `path` `` and each issue as `` `#id` ``. */
export function toOutline(nodes: readonly MapNode[], indent = ""): string {
  return nodes
    .map(({ label, cites = [], issues = [], children = [] }) => {
      const marks = [...cites, ...issues.map((id) => `#${id}`)].map((mark) => ` \`${mark}\``);
      return `${indent}- ${label.replace(/[\\`<[]/g, "\\$&")}${marks.join("")}\n${toOutline(children, `${indent}  `)}`;
    })
    .join("");
}

export function fromOutline(text: string): MapNode[] {
  const roots: MapNode[] = [];
  const open: { indent: number; children: MapNode[] }[] = [];
  for (const [, spaces = "", line = ""] of text.matchAll(/^([ \t]*)[-*+] (.*)$/gm)) {
    const indent = spaces.replaceAll("\t", "    ").length;
    while ((open.at(-1)?.indent ?? -1) >= indent || open.length >= MOST_DEPTH) open.pop();
    const marks: string[] = [];
    const label = line.replace(/\\([\\`<[])| `(#[^`]+|[^`/]+\/[^`]+)`/g, (_, escaped?: string, mark?: string) => {
      if (mark) marks.push(mark);
      return escaped ?? "";
    });
    const children: MapNode[] = [];
    const issues = marks.flatMap((mark) => (mark.startsWith("#") ? mark.slice(1) : []));
    (open.at(-1)?.children ?? roots).push({
      label: label.trim(),
      cites: marks.filter((mark) => !mark.startsWith("#")),
      issues,
      children,
    });
    open.push({ indent, children });
  }
  return roots;
}

const STYLE = `:root{color-scheme:light dark;font:16px/1.4 system-ui,sans-serif}body{margin:2rem;display:flex;flex-wrap:wrap;gap:2rem}main{flex:3 1 30rem;overflow-x:auto}aside{flex:1 1 14rem}main ul{list-style:none;margin:0;padding:0 0 0 1rem;border-left:2px solid GrayText}main li{display:flex;align-items:center;gap:1rem;margin:.5rem 0}main li>div{border:1px solid GrayText;border-radius:.5rem;padding:.4rem .7rem;min-width:6rem;max-width:18rem}small{display:block;overflow-wrap:anywhere}:target{outline:2px solid}`;

/** One static page with no script. State is given in words, never by colour alone. `issues` are those to show, by id. */
export function renderMap(
  title: string,
  nodes: readonly MapNode[],
  present: ReadonlySet<string>,
  issues: ReadonlyMap<string, string>,
): string {
  const cited = [...new Set(everyNode(nodes).flatMap(({ cites = [] }) => cites))];
  const numbers = new Map(cited.map((path, at) => [path, at + 1]));
  const branch = (level: readonly MapNode[]): unknown =>
    level.length > 0 &&
    html`<ul>${level.map(
      ({ label, cites = [], issues: ids = [], children = [] }) => html`
<li><div>${label}${cites.map((path) => html` <a href="#source-${numbers.get(path)}">[${numbers.get(path)}]</a>`)}${ids.map(
        (id) =>
          html`<small><a href="../issues/${encodeURIComponent(id)}.md">Issue ${id}</a> (${issues.get(id) ?? "missing"})</small>`,
      )}</div>${branch(children)}</li>`,
    )}</ul>`;
  return String(html`<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="content-security-policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${title}</title><style>${raw(STYLE)}</style>
<main><h1>${title}</h1>${branch(nodes)}</main>
<aside><h2>Sources</h2><ol>${cited.map(
    (path, at) => html`
<li id="source-${at + 1}"><code>${path}</code>${present.has(path) ? "" : " (missing)"}</li>`,
  )}</ol></aside></html>
`);
}
