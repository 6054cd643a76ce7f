/** Turns text into the terms that the index holds. Documents and queries go through the same steps. */
import { stemmer } from "stemmer";
import { folded, isAscii, plainLetters, withoutMarks } from "../folding.ts";

/** Scripts that are written without spaces, and Hangul, whose words take their particles with them. */
const UNSPACED =
  "\\p{scx=Han}\\p{scx=Hiragana}\\p{scx=Katakana}\\p{sc=Hangul}\\p{sc=Thai}\\p{sc=Lao}\\p{sc=Khmer}\\p{sc=Myanmar}";
const UNSPACED_RUN = new RegExp(`((?:(?=[\\p{L}\\p{M}])[${UNSPACED}]){1,500})`, "u");
const WORD = /[\p{L}\p{N}\p{M}]{1,200}(?:[_.-]_?[\p{L}\p{N}\p{M}]{1,200}){0,12}/gu;
const ASCII_WORD = /[A-Za-z0-9]{1,200}(?:[_.-]_?[A-Za-z0-9]{1,200}){0,12}/g;
const PART_GAP = /[_.-]+|(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})|(?<=\p{L})(?=\p{N})|(?<=\p{N})(?=\p{L})/u;
const HAN = /\p{sc=Han}|\p{sc=Hangul}/u;
/** Letters that only Vietnamese has, composed or not. */
const VIETNAMESE = /[ơưƠƯ\u1ea0-\u1ef9]|\u0309|\u031b|\u0323/;
/** A word no longer than a Vietnamese syllable, and the one after it. */
const SYLLABLES = /\b([a-z]{1,7})\s+(?=([a-z]{1,7})\b)/g;
/** A word that typesetting may have split at the end of a line, as in a PDF. */
const SPLIT_WORD = /(\p{L}{2,40})[-\u2010\u00ad]\n(\p{Ll}{2,40})/gu;
const HYPHEN_ENDS_LINE = /[-\u2010\u00ad]\n\p{Ll}/u;
const KNOWN_WORDS = 100_000;

const STOP_WORDS = new Set(
  `a about an and any are as at be been but by can could did do does for from had has have how i if in into is it its
  may me my no not of on or our s should such than that the their them then there these they this those to was we were
  what when where which who why will with would you your`.split(/\s+/),
);

const known = new Map<string, readonly string[]>();

function stem(word: string): string {
  const plain = plainLetters(word);
  // The mark keeps "us" and "use", or "on" and "one", apart, and lets a query tell its stop words.
  if (STOP_WORDS.has(plain)) return `_${plain}`;
  return /^[a-z]+$/.test(plain) ? stemmer(plain) : plain;
}

const isStopWord = (term: string): boolean => term.startsWith("_");

/** Without its gaps, so that `max_size` is `maxSize`. Digits stay apart: 1.10 is not 11.0. */
const whole = (word: string): string => word.replace(/(?<!\d)[_.-]+|[_.-]+(?![\d_.-])/g, "").replace(/[_-]/g, ".");

/** An identifier such as `pool.maxSize` or `IL-6` gives its parts, each name between its dots, and itself. */
function termsOfWord(word: string): readonly string[] {
  let terms = known.get(word);
  if (!terms) {
    // A copy, since a match would keep its whole document in memory.
    const own = Buffer.from(word).toString();
    const parts = own.split(PART_GAP);
    const compounds = [...new Set([own, ...own.split(".")])].filter((name) => PART_GAP.test(name));
    terms = [...parts, ...compounds.map(whole)].map(stem);
    if (known.size >= KNOWN_WORDS) known.clear();
    known.set(own, terms);
  }
  return terms;
}

function addWords(text: string, pattern: RegExp, terms: string[]): void {
  for (const word of text.match(pattern) ?? []) for (const term of termsOfWord(word)) terms.push(term);
}

/** Overlapping pairs find any word without a dictionary. One ideograph can be a word by itself. */
function addPairs(run: string, terms: string[]): void {
  const characters = [...run];
  for (const [at, character] of characters.entries()) {
    if (characters.length === 1 || HAN.test(character)) terms.push(character);
    if (at > 0) terms.push(characters[at - 1] + character);
  }
}

/** The one term of each name that is written as in code, with capitals or underscores inside it. */
function identifiersIn(text: string): string[] {
  const names = (withoutMarks(text).match(WORD) ?? []).flatMap((word) => word.split("."));
  return names.filter((name) => /\p{Ll}\p{Lu}|_/u.test(name)).map((name) => stem(whole(name)));
}

/** Vietnamese spaces each syllable of a word, and without its accents a syllable alone says little. */
function syllablePairs(text: string): string[] {
  return Array.from(folded(text).matchAll(SYLLABLES), ([, first, second]) => `${first}+${second}`);
}

/** In the order of the text. */
function wordTerms(text: string): string[] {
  const terms: string[] = [];
  if (isAscii(text)) {
    addWords(text, ASCII_WORD, terms);
    return terms;
  }
  for (const [at, part] of withoutMarks(text).split(UNSPACED_RUN).entries()) {
    if (at % 2 === 0) addWords(part, WORD, terms);
    else addPairs(part, terms);
  }
  return terms;
}

/** The halves are indexed too, since the hyphen may belong to the word. */
function rejoined(text: string): string {
  if (!HYPHEN_ENDS_LINE.test(text)) return "";
  return Array.from(text.matchAll(SPLIT_WORD), ([, start, end]) => ` ${start}${end}`).join("");
}

/** The terms to index a text under. */
export function termsOf(text: string): string[] {
  const terms = wordTerms(text + rejoined(text));
  return VIETNAMESE.test(text) ? terms.concat(syllablePairs(text)) : terms;
}

/**
 * The terms to look for, each with its count: in a long query, the repeated ones say what it is about. Stop words
 * count only if there are no others. An identifier counts twice, so that it comes before prose that has its parts.
 */
export function termsOfQuery(query: string, most: number): [term: string, count: number][] {
  const words = [...wordTerms(query), ...identifiersIn(query)];
  const telling = words.every(isStopWord) ? words : words.filter((term) => !isStopWord(term));
  const counts = new Map<string, number>();
  // Typed without accents, Vietnamese cannot be told from other text. Only Vietnamese documents have the pairs.
  for (const term of [...telling, ...syllablePairs(query)]) counts.set(term, (counts.get(term) ?? 0) + 1);
  return [...counts].slice(0, most);
}
