/** FAW timestamps have nine fractional digits and `Date` has three, so they are compared as integer nanoseconds. */
const TIMESTAMP = /^(?!0000)\d{4}-\d\d-\d\dT(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,9})?Z$/;

export const SECOND = 1_000_000_000n;
const MILLISECOND = 1_000_000n;

const wholeSeconds = (text: string): number => Date.parse(`${text.slice(0, 19)}Z`);

export function isTimestamp(text: string): boolean {
  // `Date` rolls 30 February into March, which changes the day.
  return TIMESTAMP.test(text) && new Date(wholeSeconds(text)).getUTCDate() === Number(text.slice(8, 10));
}

/** `text` must have passed `isTimestamp`. */
export function nanosOf(text: string): bigint {
  return BigInt(wholeSeconds(text)) * MILLISECOND + BigInt(text.slice(20, -1).padEnd(9, "0"));
}

export const nanosAt = (epochMs: number): bigint => BigInt(Math.floor(epochMs)) * MILLISECOND;

/** Rounded down to the millisecond. */
export const millisOf = (text: string): number => Number(nanosOf(text) / MILLISECOND);

/** As the reference writes it: six fractional digits, or none on a whole second. */
export function timestampAt(epochMs: number): string {
  return new Date(epochMs)
    .toISOString()
    .replace(".000Z", "Z")
    .replace(/(?<=\.\d{3})Z/, "000Z");
}
