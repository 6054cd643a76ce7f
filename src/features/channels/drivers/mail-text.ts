/** What a person newly wrote in a mail, and whether a person wrote it at all. */
import { type ParsedMail, simpleParser } from "mailparser";

export const parse = (source: Buffer | string): Promise<ParsedMail> =>
  simpleParser(source, { skipTextToHtml: true, skipImageLinks: true });

/** The parser turns HTML into text only where that is the whole mail, so HTML beside an attachment is given to it alone. */
export async function textOf({ text, html }: ParsedMail): Promise<string> {
  if (text?.trim() || !html) return text ?? "";
  return (await parse(`Content-Type: text/html; charset=utf-8\r\n\r\n${html}`)).text ?? "";
}

/** The addresses in To and Cc, in lower case. */
export function recipientsOf({ to = [], cc = [] }: ParsedMail): string[] {
  const named = [to, cc].flat().flatMap(({ value }) => value.flatMap((each) => each.group ?? each));
  return named.flatMap(({ address }) => address?.toLowerCase() ?? []);
}

/** RFC 3834, and the marks that older responders, lists and bounces use in its place. */
const AUTOMATIC: Readonly<Record<string, RegExp>> = {
  "auto-submitted": /^(?!no\b)/i,
  precedence: /^(bulk|junk|list|auto_reply)/i,
  "x-autoreply": /^/,
  "x-autorespond": /^/,
  "list-id": /^/,
  "return-path": /^<>/,
  "content-type": /^multipart\/report/i,
  from: /\b(mailer-daemon|postmaster|no-?reply)@/i,
};

export function isAutomatic({ headerLines }: ParsedMail): boolean {
  return headerLines.some(
    ({ key, line }) => Object.hasOwn(AUTOMATIC, key) && AUTOMATIC[key]?.test(line.slice(key.length + 1).trim()),
  );
}

const ORIGINAL = /^-{2,} ?Original Message ?-{2,}$/i;
const RULE = /^(-{2,}[^-]*-{2,}|_{20,})$/;
const HEADER = /^\*?\p{L}[\p{L} ]{0,20}[:：]/u;
const ENDS_IN_COLON = /[:：]$/;
const isQuoted = (line = ""): boolean => line.startsWith(">");

/**
 * Where the history starts that Outlook or Yahoo appends without quotation marks, or -1. It is known by the node's own
 * address, which is the same in every language, so a mail that is forwarded from someone else stays.
 */
function unquotedHistory(lines: readonly string[], address: string): number {
  const lastQuoted = lines.findLastIndex((line) => isQuoted(line));
  const start = lines.findIndex((line, at) => {
    const [next = "", third = ""] = lines.slice(at + 1, at + 3);
    if (ORIGINAL.test(line)) return HEADER.test(next) && (!next.includes("@") || next.toLowerCase().includes(address));
    if (!line.toLowerCase().includes(address)) return false;
    if ([line, next, third].every((each) => HEADER.test(each))) return true;
    return at > lastQuoted && /\d\d?[:.]\d\d/.test(line) && ENDS_IN_COLON.test(line);
  });
  const above = lines.slice(0, Math.max(0, start)).findLastIndex(Boolean);
  return RULE.test(lines[above] ?? "") ? above : start;
}

/** Drops the signature, and the history at the end with the line that introduces it. Quotes that are answered stay. */
export function newText(text: string, address: string): string {
  const lines = text.split(/\r?\n/);
  const trimmed = lines.map((line) => line.trim());
  const cuts = [lines.indexOf("-- "), unquotedHistory(trimmed, address)].filter((at) => at !== -1);
  const kept = lines.slice(0, Math.min(...cuts));
  const end = kept.findLastIndex((line) => line.trim() !== "" && !isQuoted(line)) + 1;
  const written = kept.slice(0, end);
  // "On DATE, NAME <ADDRESS> wrote:" in any language, which a client may have wrapped once.
  if (kept.slice(end).some(isQuoted) && ENDS_IN_COLON.test(written.at(-1)?.trimEnd() ?? "")) {
    const start = written.findLastIndex((line) => line.trim() === "") + 1;
    const introduction = written.slice(written.length - start <= 2 && start > 0 ? start : -1);
    if (/\d/.test(introduction.join(" "))) written.length -= introduction.length;
  }
  return written.join("\n").trim() || text.trim();
}
