/** The BM25 formula, with its usual constants. Documents and memories are both ranked by it. */

const K1 = 1.2;
const B = 0.75;

/** What a term is worth, if `found` of `total` texts have it. */
export const rarity = (found: number, total: number): number => Math.log(1 + (total - found + 0.5) / (found + 0.5));

/** The share of that worth which a text earns by having the term `count` times. `length` is 1 for an average text. */
export const fit = (count: number, length: number): number => (count * (K1 + 1)) / (count + K1 * (1 - B + B * length));
