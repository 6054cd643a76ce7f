/** Cuts text into parts of at most `max` UTF-16 units: after a line if it can, or a word, and never inside a character. */
export function split(text: string, max: number): string[] {
  const parts: string[] = [];
  let at = 0;
  while (text.length - at > max) {
    const window = text.slice(at, at + max);
    const natural = ["\n", " "].map((gap) => window.lastIndexOf(gap) + 1).find((end) => end > max / 2);
    const end = natural ?? (/[\ud800-\udbff]$/.test(window) ? max - 1 : max);
    parts.push(window.slice(0, end));
    at += end;
  }
  // The services refuse a blank message.
  return [...parts, text.slice(at)].filter((part) => part.trim() !== "");
}
