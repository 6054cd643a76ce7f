/** Checks a draft against its evidence. Pure: it reads what a reader would see, after Markdown is parsed. */
import { blocksOf, footnotesIn } from "./markdown.ts";

export interface Evidence {
  readonly id: string;
  readonly url: string;
  readonly author?: string;
  /** The whole stored page. */
  readonly page: string;
}

export interface Provenance {
  /** A person gave directions. */
  readonly steered: boolean;
  /** The ids of findings that the node measured itself. */
  readonly measured: readonly string[];
}

export interface Review {
  /** Any of these stops the draft from being proposed. */
  readonly faults: string[];
  /** For the operator's eyes only. */
  readonly notes: string[];
  readonly cited: string[];
}

const SHORTEST_QUOTE = 12;
const QUOTATION =
  /"([^"]+)"|«([^»]+)»|「([^」]+)」|(?<![\p{L}\p{N}])'(\S(?:[^']|(?<=\p{L})'(?=\p{L}))*)'(?![\p{L}\p{N}])/gu;
const NEGATED = /\b(?:not|no|never|neither|nor|without|lacks?|cannot|\w+n't)\s+(?:\w+\s+){0,3}$/i;

/** Evens out only what typesetting changes: spaces, quotation marks, dashes and ligatures. */
export function normalise(text: string): string {
  return text
    .normalize("NFC")
    .replace(/[ﬀ-ﬆ…＂]/g, (each) => each.normalize("NFKC"))
    .replace(/\p{Default_Ignorable_Code_Point}/gu, "")
    .replace(/[‘’‚‛]/g, "'")
    .replace(/[“”„‟]/g, '"')
    .replace(/[‐‑‒–—]/g, "-")
    .replace(/\s+/g, " ")
    .trim();
}

const WORD_END = /[\p{Script=Latin}\p{N}]/u;

/** Whole words only, so "5 percent" is not found in "35 percent" or in "3.5 percent". */
function holds(page: string, span: string): boolean {
  for (let at = page.indexOf(span); at !== -1; at = page.indexOf(span, at + 1)) {
    const [before, after] = [page.slice(Math.max(0, at - 2), at), page.slice(at + span.length, at + span.length + 2)];
    const cutsStart =
      WORD_END.test(span.charAt(0)) && (WORD_END.test(before.slice(-1)) || /\d[.,]\d/.test(before + span[0]));
    const cutsEnd =
      WORD_END.test(span.slice(-1)) && (WORD_END.test(after.charAt(0)) || /\d[.,]\d/.test(span.slice(-1) + after));
    if (!cutsStart && !cutsEnd) return true;
  }
  return false;
}

/** Gives a test of whether a finding's quotation is in this page. */
export function spansOf(page: string): (quote: string) => boolean {
  const text = normalise(page);
  return (quote) => normalise(quote).length >= SHORTEST_QUOTE && holds(text, normalise(quote));
}

/** Prose may change a quotation's case, its inner quotation marks and its closing punctuation. */
const loosely = (text: string): string => normalise(text).toLowerCase().replaceAll('"', "'");

export function areIndependent(evidence: readonly Omit<Evidence, "page">[]): boolean {
  const sites = new Set(evidence.map(({ url }) => (URL.canParse(url) ? new URL(url).host.replace(/^www\./, "") : "")));
  const authors = new Set(evidence.map(({ author }) => author?.toLowerCase()));
  return sites.size > 1 && (authors.size > 1 || authors.has(undefined));
}

const asserts = (text: string, word: RegExp): boolean =>
  [...text.matchAll(word)].some(({ index }) => !NEGATED.test(text.slice(Math.max(0, index - 80), index)));

function adviceOn(text: string, opener: boolean): string | undefined {
  if (/\b(best|worst|fastest|largest|first ever|unprecedented)\b/i.test(text)) return "A superlative has no footnote";
  if (/\b(I|we) (tested|measured|ran|verified|benchmarked|reproduced)\b/i.test(text))
    return "An account of process has no footnote";
  return text.length >= 80 && !(opener && !/\d/.test(text)) ? "A paragraph has no footnote" : undefined;
}

export function review(
  draft: { title: string; summary: string; body: string },
  evidence: readonly Evidence[],
  provenance: Provenance,
): Review {
  const [faults, notes]: [string[], string[]] = [[], []];
  const known = new Map(evidence.map((each) => [each.id, { ...each, page: loosely(each.page) }]));
  const blocks = blocksOf(draft.body);
  const mentioned = [...new Set(blocks.flatMap(({ footnotes }) => footnotes))];
  const cited = mentioned.filter((id) => known.has(id));
  for (const id of mentioned) if (!known.has(id)) faults.push(`The footnote [^${id}] names no evidence.`);
  if (cited.length === 0) faults.push("The post cites no evidence.");
  if (footnotesIn(`${draft.title} ${draft.summary}`).length > 0)
    faults.push("The title and summary take no footnotes.");
  const heads = [draft.title, draft.summary].map((text) => ({ text, footnotes: cited, links: [], kind: "heading" }));
  const opener = blocks.find(({ kind }) => kind === "paragraph");
  let ownWords = "";
  for (const [at, block] of [...blocks, ...heads].entries()) {
    const text = normalise(block.text);
    const near = block.kind === "quote" ? blocks.slice(Math.max(0, at - 1), at + 2) : [block];
    const ids = block.kind === "heading" ? cited : near.flatMap(({ footnotes }) => footnotes);
    const whole = block.kind === "quote" ? [text.replace(/^"(.*)"$/, "$1")] : undefined;
    for (const quote of whole ?? [...text.matchAll(QUOTATION)].map((match) => match.slice(1).join(""))) {
      const span = loosely(quote).replace(/[.,;:!?]$/, "");
      if (!ids.some((id) => span === "" || holds(known.get(id)?.page ?? "", span)))
        faults.push(`The quotation “${quote}” is not in a source that its paragraph cites.`);
    }
    const rest = whole ? "" : text.replace(QUOTATION, " ");
    if (/(?<!\d)"/.test(rest)) faults.push(`A quotation mark is not closed in: ${text.slice(0, 60)}`);
    ownWords += `${rest}.\n`;
    for (const link of block.links)
      if (!evidence.some(({ url }) => url === link)) faults.push(`The link ${link} is not to the evidence.`);
    const advice = block.kind === "paragraph" && ids.length === 0 && adviceOn(text, block === opener);
    if (advice) notes.push(`${advice}: ${text.slice(0, 60)}…`);
  }
  if (asserts(ownWords, /\bindependent(?:ly)?\b/gi) && !areIndependent(evidence.filter(({ id }) => cited.includes(id))))
    faults.push('It says "independent", but the cited evidence shares a site or an author.');
  if (asserts(ownWords, /\bautonomous(?:ly)?\b/gi) && provenance.steered)
    faults.push('It says "autonomous", but the operator steered this work.');
  if (asserts(ownWords, /\bprov(?:en|ed|es)\b/gi) && !cited.some((id) => provenance.measured.includes(id)))
    faults.push('It says "proven", but cites nothing that the node measured.');
  const words = blocks.flatMap(({ text }) => text.match(/\S+/g) ?? []).length;
  if (words < 400 || words > 900) notes.push(`It has ${words} words. Posts aim for 400 to 900.`);
  return { faults, notes, cited };
}
