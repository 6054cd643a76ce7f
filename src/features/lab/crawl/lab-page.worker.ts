/** Turns a page's bytes into readable text. It runs off the main thread, since a page can be made slow to parse. */
import { parentPort } from "node:worker_threads";
import { Readability } from "@mozilla/readability";
import { parseHTML } from "linkedom";
import type { Readable } from "./readable.ts";

interface Element {
  readonly nodeName: string;
  readonly textContent: string | null;
  readonly childNodes: Iterable<Element>;
  getAttribute(name: string): string | null;
  querySelector(selector: string): Element | null;
  querySelectorAll(selector: string): Iterable<Element>;
  remove(): void;
}

const CHROME = "script,style,svg,nav,footer,template,noscript,iframe,title,[hidden],[role=navigation]";
const INLINE =
  /^(#text|a|abbr|b|bdi|cite|code|data|del|dfn|em|font|i|ins|kbd|mark|q|s|samp|small|span|strong|su[bp]|time|u|var|wbr)$/i;

function plain(node: Element): string {
  if (node.nodeName === "#comment") return "";
  if (node.nodeName === "#text") return (node.textContent ?? "").replace(/\s+/g, " ");
  const inner = Array.from(node.childNodes, plain).join("");
  return INLINE.test(node.nodeName) ? inner : `\n${inner}\n`;
}

const tidy = (text: string): string =>
  text
    .split("\n")
    .map((line) => line.replace(/ +/g, " ").trim())
    .filter(Boolean)
    .join("\n");

function read(html: string): Readable {
  const whole = /<html[\s>]/i.test(html) ? html : `<html><body>${html.replace(/<!doctype[^>]*>/i, "")}</body></html>`;
  const { document } = parseHTML(whole) as unknown as { document: Element };
  const attribute = (selector: string, name: string): string | undefined =>
    document.querySelector(selector)?.getAttribute(name) ?? undefined;
  const robots = attribute("meta[name=robots]", "content") ?? "";
  const anchors = /nofollow|none/i.test(robots) ? [] : [...document.querySelectorAll("a[href]:not([rel~=nofollow])")];
  const head = {
    title: tidy(document.querySelector("title")?.textContent ?? ""),
    author: attribute("meta[name=author]", "content"),
    base: attribute("base[href]", "href"),
    links: anchors.map((anchor) => anchor.getAttribute("href") ?? ""),
  };
  for (const element of document.querySelectorAll(CHROME)) element.remove();
  const all = tidy(plain(document));
  const article = new Readability(document as never, { serializer: (node) => tidy(plain(node as never)) }).parse();
  // On a page that is no article, such as a home page, Readability keeps only one part.
  const text = article?.content && article.content.length > all.length / 2 ? article.content : all;
  return { ...head, author: head.author ?? article?.byline ?? undefined, text };
}

parentPort?.on("message", (html: string) => parentPort?.postMessage(read(html)));
