const CUE =
  /\p{N}|\b(all|always|never|every|only|first|best|most|than|guarantee[sd]?|prove[sdn]?|ensures?|reduces?|improves?|prevents?|supports?|secure|fast(er|est)?|causes?|must)\b/iu;
const MARKUP = /[<>{}|`\\]|\]\(|\*\*|^#|&\w+;/;
const sentences = new Intl.Segmenter("en", { granularity: "sentence" });

function isSentence(text: string): boolean {
  if (text.length > 360) return false;
  // Chinese and Japanese put no spaces between words.
  if (/[。！]$/.test(text)) return text.length >= 12;
  return text.length >= 30 && text.split(" ").length >= 5 && /[.!]["”)]?$/.test(text);
}

/** Whole sentences of prose that assert something. Those with a figure come first. */
export function claimsIn(text: string): string[] {
  const found = new Set<string>();
  for (const line of text.split("\n")) {
    // Segmenting costs more than linear time in a line's length.
    for (const [piece] of line.matchAll(/.{1,4000}(?:(?<=[.!?])\s|$)|.{1,4000}/g)) {
      for (const { segment } of sentences.segment(piece)) {
        const sentence = segment.trim().replace(/^[-*] /, "");
        if (isSentence(sentence) && CUE.test(sentence) && !MARKUP.test(sentence)) found.add(sentence);
      }
    }
  }
  return [...found].sort((a, b) => Number(/\d/.test(b)) - Number(/\d/.test(a)));
}
