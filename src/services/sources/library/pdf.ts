/** A PDF's text, mended where the programs that write PDFs are known to garble it. Import it on first use. */
import { extractTextItems, getDocumentProxy, type StructuredTextItem } from "unpdf";
import { Unreadable } from "./unreadable.ts";

type Item = Pick<StructuredTextItem, "str" | "x" | "y" | "width" | "fontSize" | "dir" | "hasEOL">;

/** In points. */
const NO_GAP = 0.2;
/** In ems. Wider than the spaces of a justified line. */
const COLUMN_GAP = 1.5;
/** Readers look this far from the start for the header, and from the end for the last marker. */
const MARKER_BYTES = 1024;
/** Ghostscript swaps the bytes of a ligature's letters, which makes them these ideographs. */
const SWAPPED_LIGATURES: Readonly<Record<string, string>> = {
  昀昀: "ff",
  昀椀: "fi",
  昀氀: "fl",
  昀琀: "ft",
  昀케: "ffi",
  昀툀: "ffl",
  琀昀: "tf",
  琀椀: "ti",
  琀琀: "tt",
};
const PAIR = `(?:${Object.keys(SWAPPED_LIGATURES).join("|")})`;
/** Only beside a Latin letter, since 昀昀 is also a Chinese name. */
const SWAPPED_LIGATURE = new RegExp(`(?<=\\p{sc=Latin})${PAIR}|${PAIR}(?=\\p{sc=Latin})`, "gu");
/** Ligatures, and the shapes that an Arabic letter takes by its place in a word. */
const PRESENTATION_FORMS = /[\ufb00-\ufdff\ufe70-\ufefc]+/g;
/** What a font that does not name its letters gives in their place. A row of one glyph, such as a dotted leader, counts once. */
const NO_LETTER = /(?![\t\n])([\p{Cc}\p{Co}\ufffd])(?: ?\1)*/gu;
const REST_OF_WORD = /^\p{Ll}\S{0,40}/u;

const UNNAMED = "its fonts do not say which letters they show";
const NO_MAP = "its Chinese, Japanese or Korean fonts need Adobe's character maps";

/** A soft hyphen inside a word comes out as a space that takes no room. */
function withoutFalseSpace(item: Item, before: Item | undefined): Item {
  const touches = before?.y === item.y && Math.abs(before.x + before.width - item.x) < NO_GAP;
  return touches && /^ \p{L}/u.test(item.str) ? { ...item, str: item.str.slice(1) } : item;
}

/**
 * Chromium draws Arabic and Hebrew from the left, piece by piece. A number between two pieces keeps its order, and so
 * do the cells of a table.
 */
function inReadingOrder(items: readonly Item[]): string {
  let [text, run, between] = ["", "", ""];
  let last: Item | undefined;
  let edge = 0;
  for (const item of items) {
    if (item.x - edge > COLUMN_GAP * item.fontSize) last = undefined;
    if (item.str.trim()) edge = item.x + item.width;
    if (item.dir === "rtl") {
      if (last?.y === item.y && last.x < item.x && !/[\p{L}\n]/u.test(between)) run = item.str + between + run;
      else [text, run] = [text + run + between, item.str];
      [last, between] = [item, ""];
    } else between += item.str;
    if (item.hasEOL) between += "\n";
  }
  return text + run + between;
}

/** Gives nothing for a page that is mostly glyphs with no known letter. */
function pageText(items: readonly Item[]): string | undefined {
  const text = inReadingOrder(items.map((item, at) => withoutFalseSpace(item, items[at - 1])))
    .replace(SWAPPED_LIGATURE, (pair) => SWAPPED_LIGATURES[pair] ?? pair)
    .replace(PRESENTATION_FORMS, (forms) => forms.normalize("NFKC"));
  const known = text.match(/[\p{L}\p{N}]/gu)?.length ?? 0;
  return (text.match(NO_LETTER)?.length ?? 0) > known ? undefined : text.trim();
}

/** Moves the rest of a word that is split between two pages up to its start, where search joins the halves. */
function keepWordsTogether(pages: (string | undefined)[]): void {
  for (const [at, page] of pages.entries()) {
    const [rest] = (/\p{L}[-\u2010]$/u.test(page?.slice(-3) ?? "") && REST_OF_WORD.exec(pages[at + 1] ?? "")) || [];
    if (!rest || rest === pages[at + 1]) continue;
    pages[at] = `${page}\n${rest}`;
    pages[at + 1] = pages[at + 1]?.slice(rest.length).trimStart();
  }
}

function whyUnopened(bytes: Buffer, error: unknown): string {
  if (error instanceof Error && error.name === "PasswordException")
    return "The PDF needs a password. Save a copy without one.";
  if (bytes.length === 0) return "The file is empty.";
  if (!bytes.subarray(0, MARKER_BYTES).includes("%PDF-"))
    return "It is not a PDF, in spite of its name. It may be a web page or a Git LFS pointer.";
  if (!bytes.subarray(-MARKER_BYTES).includes("%%EOF")) return "The PDF is cut off. Copy or download it again.";
  return "The PDF is damaged.";
}

/** PDF.js drops a font's text in silence if it lacks the font's character map, and unpdf comes with none. */
async function open(bytes: Buffer): Promise<{ items: Item[][]; lacksMap: boolean }> {
  let lacksMap = false;
  class BinaryDataFactory {
    async fetch({ kind }: { kind: string }): Promise<never> {
      lacksMap ||= kind === "cMapUrl";
      throw new Error("Not installed");
    }
  }
  const pdf = await getDocumentProxy(new Uint8Array(bytes), { verbosity: 0, BinaryDataFactory });
  const { items } = await extractTextItems(pdf).finally(() => pdf.loadingTask.destroy());
  return { items, lacksMap };
}

/** As Markdown, with a heading for each page. A page that gives no text says so, lest it be taken for read. */
export async function fromPdf(bytes: Buffer): Promise<string> {
  const { items, lacksMap } = await open(bytes).catch((error: unknown) => {
    throw new Unreadable(whyUnopened(bytes, error));
  });
  const pages = items.map(pageText);
  if (!pages.some(Boolean))
    throw new Unreadable(
      lacksMap || pages.includes(undefined)
        ? `The PDF cannot be read: ${lacksMap ? NO_MAP : UNNAMED}. Export it again, or run OCR on it.`
        : "The PDF has no text. It may be a scan, which needs OCR.",
    );
  keepWordsTogether(pages);
  const shown = pages.map((page = `[Not read: ${UNNAMED}]`) => page || "[No text: blank, or a scan]");
  const text = shown.map((page, at) => `## Page ${at + 1}\n\n${page}\n`).join("\n");
  return lacksMap ? `[Partly read: ${NO_MAP}]\n\n${text}` : text;
}
