import { extname } from "node:path";
import { Unreadable } from "./unreadable.ts";

const MARKDOWN = new Set([".md", ".markdown", ".mdx", ".mdc"]);
const HTML = new Set([".html", ".htm", ".xhtml"]);
const OFFICE = /^\.(docx?|xlsx?|pptx?|od[tsp]|pages|numbers)$/;
const NOT_TEXT =
  /\.(png|jpe?g|gif|webp|avif|ico|bmp|tiff?|svg|psd|mp[34]|mov|webm|wav|ogg|woff2?|[ot]tf|eot|zip|t?gz|bz2|xz|7z|tar|jar|exe|dll|so|dylib|[oa]|class|pyc|wasm|node|bin|db|sqlite3?|map|min\.(js|css))$/i;
const PRIVATE_KEY =
  /-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?:\s|\\n){1,20}(?:[A-Za-z0-9+/]{40}|Proc-Type|Version|Comment)/;
const BLOCKS = /^(P|DIV|LI|TR|BR|PRE|SECTION|ARTICLE|BLOCKQUOTE|D[TD]|[UO]L|TABLE|HEADER|FOOTER|NAV|MAIN|FIGCAPTION)$/;

/** Pictures, archives and compiled files are no documents, and so not a problem to report either. */
export const mayBeDocument = (name: string): boolean => !NOT_TEXT.test(name);

interface HtmlNode {
  readonly nodeName: string;
  readonly textContent: string | null;
  readonly childNodes: Iterable<HtmlNode>;
  getAttribute?(name: string): string | null;
}

function htmlText(node: HtmlNode): string {
  const name = node.nodeName.toUpperCase();
  if (name === "#TEXT") return (node.textContent ?? "").replace(/\s+/g, " ");
  if (/^(SCRIPT|STYLE|TEMPLATE|SVG|#COMMENT)$/.test(name)) return "";
  if (name === "PRE") return `\n\n\`\`\`\n${node.textContent}\n\`\`\`\n\n`;
  const inner = [...node.childNodes].map(htmlText).join("");
  const href = name === "A" && node.getAttribute?.("href");
  if (href) return `[${inner.trim()}](${href})`;
  if (/^(H[1-6]|TITLE)$/.test(name)) return `\n\n${"#".repeat(Number(name[1]) || 1)} ${inner.trim()}\n\n`;
  return BLOCKS.test(name) ? `\n\n${inner.trim()}\n\n` : /^T[DH]$/.test(name) ? `${inner.trim()} | ` : inner;
}

async function fromHtml(html: string): Promise<string> {
  const { parseHTML } = await import("linkedom");
  const { document } = parseHTML(`<div>${html.replace(/<!doctype[^>]*>/i, "")}</div>`) as unknown as {
    document: HtmlNode;
  };
  return `${htmlText(document)
    .replace(/\n[ \n]*\n/g, "\n\n")
    .trim()}\n`;
}

function decode(bytes: Uint8Array): string {
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
    if (!text.includes("\0")) return text.replace(/\r\n?/g, "\n");
  } catch {}
  throw new Unreadable("It is not UTF-8 text, or it holds a NUL byte. Save it as UTF-8.");
}

/** A file's text. HTML and PDF come out as Markdown, with their headings or page numbers. */
export async function extract(name: string, bytes: Buffer): Promise<{ text: string; isMarkdown: boolean }> {
  const extension = extname(name).toLowerCase();
  if (extension === ".pdf") return { text: await (await import("./pdf.ts")).fromPdf(bytes), isMarkdown: true };
  if (OFFICE.test(extension)) throw new Unreadable("Office files are not read. Export it as PDF, Markdown or CSV.");
  const text = decode(bytes);
  if (PRIVATE_KEY.test(text)) throw new Unreadable("It holds a private key, so it is not served.");
  return HTML.has(extension)
    ? { text: await fromHtml(text), isMarkdown: true }
    : { text, isMarkdown: MARKDOWN.has(extension) };
}
