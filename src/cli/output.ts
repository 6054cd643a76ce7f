/** Everything printed for a person goes through here, so that an agent's text cannot disguise itself. */
import { InvalidArgumentError } from "commander";
import { AmbitError } from "../protocols/problem.ts";
import { visible, visibleLine } from "../protocols/text.ts";

export function say(text: string): void {
  process.stdout.write(`${visible(text)}\n`);
}

export function warn(text: string): void {
  process.stderr.write(`${visible(text)}\n`);
}

type Rows = readonly (readonly (string | number | undefined)[])[];

export function table(rows: Rows): string {
  const cells = rows.map((row) => row.map((cell) => visibleLine(String(cell ?? ""))));
  const widths: number[] = [];
  for (const row of cells)
    for (const [column, cell] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, cell.length);
  return cells
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join("  ")
        .trimEnd(),
    )
    .join("\n");
}

/** A table under a heading of one word for each column, or the line `none` if it has no rows. */
export function listing(heading: string, rows: Rows, none: string): string {
  return rows.length > 0 ? table([heading.split(" "), ...rows]) : none;
}

export const hasTerminal = (): boolean => process.stdin.isTTY === true && process.stderr.isTTY === true;

/** With no terminal there is nobody to ask, and the answer must come from `flag`. */
export async function confirm(question: string, flag = "--yes"): Promise<boolean> {
  if (!hasTerminal())
    throw new AmbitError("needs_confirmation", `Nothing was changed: there is no terminal to ask on. Pass ${flag}.`);
  const prompts = await import("@clack/prompts");
  return (await prompts.confirm({ message: question, initialValue: false, output: process.stderr })) === true;
}

export function wholeNumber(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError("Give a whole number.");
  return Number(text);
}

/** For an option that may be given several times. */
export function repeated(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, value];
}
