/** What a person newly wrote in a mail, and whether a person wrote it at all. */
import { type ParsedMail, simpleParser } from "mailparser";

export const parse = (source: Buffer | string): Promise<ParsedMail> =>
  simpleParser(source, { skipTextToHtml: true, skipImageLinks: true });

/** The parser turns HTML into text only where that is the whole mail, so HTML beside an attachment is given to it alone. */
export async function textOf({ text, html }: ParsedMail): Promise<string> {
  if (text?.trim() || !html) return text ?? "";
  return (await parse(`Content-Type: text/html; charset=utf-8\r\n\r\n${html}`)).text ?? "";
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

const OUTLOOK_QUOTE = /^(-{2,} ?Original Message ?-{2,}|_{20,})$/i;
const isQuoted = (line = ""): boolean => line.startsWith(">");

/** Drops the signature, and the quoted history at the end with the line that introduces it. Quotes that are answered stay. */
export function newText(text: string): string {
  const lines = text.split(/\r?\n/);
  const cut = lines.findIndex(
    (line, at) => line === "-- " || (OUTLOOK_QUOTE.test(line.trim()) && /^\S+: /.test(lines[at + 1] ?? "")),
  );
  const kept = cut === -1 ? lines : lines.slice(0, cut);
  const end = kept.findLastIndex((line) => line.trim() !== "" && !isQuoted(line)) + 1;
  const written = kept.slice(0, end);
  // "On DATE, NAME <ADDRESS> wrote:" in any language, which a client may have wrapped once.
  if (kept.slice(end).some(isQuoted) && written.at(-1)?.trimEnd().endsWith(":")) {
    const start = written.findLastIndex((line) => line.trim() === "") + 1;
    const introduction = written.slice(written.length - start <= 2 && start > 0 ? start : -1);
    if (/\d/.test(introduction.join(" "))) written.length -= introduction.length;
  }
  return written.join("\n").trim() || text.trim();
}
