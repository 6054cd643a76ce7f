/** An absolute web address without its fragment, if the text is one. */
export function addressOf(text: string, base?: string): string | undefined {
  const url = URL.canParse(text, base) ? new URL(text, base) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) return undefined;
  url.hash = "";
  return url.href.length <= 2000 ? url.href : undefined;
}

const siteOf = (url: string): string => new URL(url).host.replace(/^www\./, "");

export const sameSite = (one: string, other: string): boolean => siteOf(one) === siteOf(other);

/** The addresses in what a person wrote, without the punctuation that follows them. */
export function addressesIn(text: string): string[] {
  return (text.match(/https?:\/\/[^\s<>"]+/g) ?? []).flatMap((found) => {
    const bare = found.replace(/[.,;:!?'”]{1,5}$/, "");
    return addressOf(bare.includes("(") ? bare : bare.replace(/\)$/, "")) ?? [];
  });
}
