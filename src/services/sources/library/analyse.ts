import { posix } from "node:path";
import MarkdownIt from "markdown-it";
import { isObject, type JsonObject } from "../../../protocols/json.ts";
import { clip } from "../../../protocols/text.ts";
import { textDigest } from "../paths.ts";
import { cutPoint, lineStarts } from "../text.ts";
import { frontMatter, textList } from "./front-matter.ts";
import { termsOf } from "./terms.ts";
import type { Analysis, Link, Outline, Passage, TermCounts } from "./types.ts";

const PASSAGE_CHARACTERS = 3000;
/** How many times a term counts in a passage for standing in its document's title or in its heading. */
const TITLE_WEIGHT = 2;
export const MOST_REPEATS = 63;

const JSON_FILE = /\.(json[cl]?|ndjson|ipynb)$/i;
const INLINE =
  /`([^`\n]{1,500})`|\[\[([^[\]\n]{1,500})\]\]|(?<!!)\[[^[\]]{0,500}\]\(\s{0,5}(?:<([^<>\n]{1,500})>|((?:[^()\n"]|\([^()\n]{0,100}\)){1,500}))/g;

const markdown = new MarkdownIt({ html: true });
markdown.core.ruler.enableOnly(["block"]);

interface Heading {
  readonly line: number;
  readonly level: number;
  readonly text: string;
}

interface Structure extends Pick<Outline, "links" | "facts" | "flaw"> {
  readonly title?: string;
  readonly headings: readonly Heading[];
}

function linksIn(inline: string): Link[] {
  return [...inline.matchAll(INLINE)].flatMap(([, code, page, bracketed, plain]): Link[] => {
    if (code) return /^[^/]+\/.*\.\w+$/.test(code) ? [["mention", code]] : [];
    return page ? [["page", page.split(/\\?[|#]/)[0]?.trim() ?? ""]] : [["link", (bracketed ?? plain ?? "").trim()]];
  });
}

/** Front matter that only styles a site may be broken. With facts or citations in it, checks would pass unseen. */
function flawOf(matter: string, { facts }: JsonObject, broken: string | undefined): string | undefined {
  if (broken && /^\s*(facts|cites|sources)\s*:/m.test(matter))
    return `Its front matter is not valid YAML, so its facts and citations are not checked: ${broken}.`;
  return facts && !isObject(facts) ? "Its facts are not checked. Write them as name: value, one a line." : undefined;
}

function structureOf(text: string): Structure {
  const { fields, end, broken } = frontMatter(text);
  const skipped = lineStarts(text.slice(0, end)).length - 1;
  const env: { references?: Record<string, { href: string; title: string }> } = {};
  const tokens = markdown.parse(text.slice(end), env);
  const headings = tokens.flatMap(({ type, tag, map }, at) =>
    type === "heading_open" && map
      ? { line: map[0] + skipped, level: Number(tag[1]), text: clip(tokens[at + 1]?.content ?? "", 400) }
      : [],
  );
  const links: Link[] = [
    ...textList([fields.cites, fields.sources].flat()).map((path): Link => ["cite", path]),
    ...tokens.flatMap(({ type, content }) => (type === "inline" && /[[`]/.test(content) ? linksIn(content) : [])),
    ...Object.values(env.references ?? {}).map(({ href }): Link => ["link", href]),
  ];
  const facts = Object.entries(isObject(fields.facts) ? fields.facts : {}).map(([name, value]) => [
    name,
    typeof value === "string" ? value.trim() : JSON.stringify(value),
  ]);
  return {
    title: textList(fields.title)[0] ?? headings.find(({ level }) => level === 1)?.text,
    headings,
    links: links.filter(([, target]) => target !== "" && !/^([a-z][a-z+.-]*:\/\/|mailto:|#)/i.test(target)),
    facts: facts.length > 0 ? Object.fromEntries(facts) : undefined,
    flaw: flawOf(text.slice(0, end), fields, broken),
  };
}

/** One passage a section, or several of about equal size for a long one. A bare heading joins the section after it. */
function passagesOf(text: string, headings: readonly Heading[], title: string): Passage[] {
  const starts = lineStarts(text);
  const passages: Passage[] = [];
  let [from, line] = [0, 0];
  const lineAt = (offset: number): number => {
    while ((starts[line + 1] ?? Infinity) <= offset) line++;
    return line + 1;
  };
  for (let at = -1; at < headings.length; at++) {
    const [heading, next] = [headings[at], headings[at + 1]];
    const end = next ? (starts[next.line] ?? text.length) : text.length;
    const body = text.slice(heading ? (starts[heading.line + 1] ?? end) : frontMatter(text).end, end);
    if (next && body.trim() === "") continue;
    while (from < end) {
      const pieces = Math.ceil((end - from) / PASSAGE_CHARACTERS);
      const to = pieces === 1 ? end : cutPoint(text, from, from + Math.ceil((end - from) / pieces));
      const last = from + text.slice(from, to).trimEnd().length;
      if (last > from)
        passages.push({ from, to: last, lines: [lineAt(from), lineAt(last - 1)], heading: heading?.text ?? title });
      from = to;
    }
  }
  return passages;
}

function countTerms(body: string, name: readonly string[], titles: string): TermCounts {
  const counts = new Map<string, number>();
  const add = (terms: readonly string[], weight: number): void => {
    for (const term of terms) counts.set(term, Math.min(MOST_REPEATS, (counts.get(term) ?? 0) + weight));
  };
  add(termsOf(body), 1);
  add(name, 1);
  add(termsOf(titles), TITLE_WEIGHT - 1);
  return [[...counts.keys()].join(" "), Buffer.from([...counts.values()]).toString("latin1")];
}

/** Programs write `caf\u00e9` and `\nnext` in JSON for the words that a person looks for. */
const withoutEscapes = (json: string): string =>
  json.replace(/\\(?:u([0-9a-f]{4})|.)/gi, (_, code?: string) =>
    code ? String.fromCharCode(Number(`0x${code}`)) : " ",
  );

/** Only Markdown has headings and links: in any other text a `#` may start a comment. */
export function analyse(path: string, text: string, isMarkdown: boolean, givenTitle?: string): Analysis {
  const {
    headings,
    links,
    facts,
    flaw,
    title: found,
  }: Structure = isMarkdown ? structureOf(text) : { headings: [], links: [] };
  const { dir, name, base } = posix.parse(path);
  const title = clip(givenTitle ?? found ?? (isMarkdown ? name : base), 400);
  const passages = passagesOf(text, headings, title);
  const spelt = JSON_FILE.test(path) ? withoutEscapes : String;
  const nameTerms = termsOf(`${dir} ${name}`);
  const terms = passages.map(({ from, to, heading }) =>
    countTerms(spelt(text.slice(from, to)), nameTerms, heading === title ? title : `${title} ${heading}`),
  );
  return { outline: { title, digest: textDigest(text), length: text.length, links, facts, flaw }, passages, terms };
}
