/** The Markdown of posts: no raw HTML and no images, and `[^ID]` is a footnote. */
import MarkdownIt from "markdown-it";

const FOOTNOTE = /\[\^([^\]\s]{1,60})\]/g;
const FOOTNOTE_HERE = new RegExp(FOOTNOTE.source, "y");

// Without `reference`, a line such as "[^id]: text" cannot vanish from what is checked.
const markdown = new MarkdownIt({ html: false }).disable(["image", "reference"]);
markdown.inline.ruler.before("link", "footnote", (state, silent) => {
  FOOTNOTE_HERE.lastIndex = state.pos;
  const [whole, id] = FOOTNOTE_HERE.exec(state.src) ?? [];
  if (!whole || !id) return false;
  if (!silent) state.push("footnote", "", 0).content = id;
  state.pos += whole.length;
  return true;
});
markdown.renderer.rules.footnote = (tokens, at, _options, env) => {
  const number = (env as { cited: string[] }).cited.indexOf(tokens[at]?.content ?? "") + 1;
  return `<sup><a href="#evidence-${number}" aria-label="Evidence ${number}">[${number}]</a></sup>`;
};

export interface Block {
  readonly kind: string;
  readonly text: string;
  readonly footnotes: readonly string[];
  readonly links: readonly string[];
}

export const footnotesIn = (text: string): string[] => [...text.matchAll(FOOTNOTE)].map(([, id = ""]) => id);

/** The prose as it is read: each `paragraph`, `heading` and `quote`. Code is left out. */
export function blocksOf(body: string): Block[] {
  const blocks: Block[] = [];
  let [quoted, heading] = [0, false];
  for (const { type, nesting, children } of markdown.parse(body, {})) {
    if (type.startsWith("blockquote")) quoted += nesting;
    if (type.startsWith("heading")) heading = nesting > 0;
    if (!children) continue;
    const pieces = children.map(({ type, content }) => {
      if (type === "code_inline") return content.replaceAll('"', "");
      return type === "text" ? content : type.endsWith("break") ? " " : "";
    });
    blocks.push({
      kind: quoted > 0 ? "quote" : heading ? "heading" : "paragraph",
      text: pieces.join(""),
      footnotes: children.filter(({ type }) => type === "footnote").map(({ content }) => content),
      links: children.flatMap((child) => (child.type === "link_open" ? [String(child.attrGet("href"))] : [])),
    });
  }
  return blocks;
}

/** Footnotes are numbered by their place in `cited`. The page has its own `h1`, so the body's become `h2`. */
export function renderBody(body: string, cited: readonly string[]): string {
  const tokens = markdown.parse(body, {});
  for (const token of tokens) {
    if (token.tag === "h1") token.tag = "h2";
    for (const child of token.children ?? [])
      if (child.type === "link_open") child.attrs = [["href", String(child.attrGet("href"))]];
  }
  return markdown.renderer.render(tokens, markdown.options, { cited });
}
