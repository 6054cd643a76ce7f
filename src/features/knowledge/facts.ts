import type { Card } from "../../services/sources/index.ts";

export interface Statement {
  readonly path: string;
  /** A fact's value. For a reported contradiction, the document's digest. */
  readonly value: string;
}

export interface FactConflict {
  readonly fact: string;
  readonly statements: readonly Statement[];
}

/** Spellings that mean the same: `30` and `30.00`, or `EUR` and `eur`. `1.10` and `1.1` may be versions, and so differ. */
const meaning = (value: string): string =>
  value
    .normalize("NFC")
    .toLowerCase()
    .replace(/\s+/g, " ")
    .replace(/^(-?\d+)\.0{1,2}$/, "$1");

/** The facts that these documents give more than one value. */
export function factConflicts(cards: readonly Card[]): FactConflict[] {
  const byFact = new Map<string, Statement[]>();
  for (const { path, facts = {} } of cards) {
    for (const [fact, value] of Object.entries(facts)) {
      if (!byFact.has(fact)) byFact.set(fact, []);
      byFact.get(fact)?.push({ path, value });
    }
  }
  return [...byFact]
    .filter(([, statements]) => new Set(statements.map(({ value }) => meaning(value))).size > 1)
    .map(([fact, statements]) => ({ fact, statements }));
}
