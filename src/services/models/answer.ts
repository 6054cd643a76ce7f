/** Models put a document in a code fence or between sentences, however they are asked. This gives it alone, unparsed. */
export function documentIn(answer: string, [open, close]: readonly [string, string] = ["{", "}"]): string {
  const fenced = /^```\w*[ \t\r]*\n([\s\S]*?)\n```/m.exec(answer)?.[1];
  const first = answer.indexOf(open);
  return fenced ?? (first === -1 ? answer : answer.slice(first, answer.lastIndexOf(close) + 1));
}
