import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import MarkdownIt from "markdown-it";
import { ROOT } from "./programs.ts";

/** Every page of the manual, as a path from the repository's root. */
export const PAGES = [
  "README.md",
  ...readdirSync(join(ROOT, "docs"), { recursive: true })
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];

export const readPage = (page) => readFileSync(join(ROOT, page), "utf8");

/** A page's fenced blocks. The words after a fence's language, such as `title=ambit.yaml` or `output`, become fields. */
export function blocksOf(markdown) {
  return new MarkdownIt()
    .parse(markdown, {})
    .filter(({ type }) => type === "fence")
    .map(({ info, content, map }) => {
      const [language, ...words] = info.trim().split(/\s+/);
      const attributes = words.map((word) => word.split("=")).map(([name, value = true]) => [name, value]);
      return { ...Object.fromEntries(attributes), language, text: content, line: map[0] + 1 };
    });
}
