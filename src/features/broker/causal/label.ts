/** Intervention labels: `do(replicas := input.count, cache := 2 * cache)` or `do(replicas=4, warm=true)`. */

/** Gives a name's value, or `NaN` if it has none. */
export type Lookup = (name: string) => number;
type Expression = (lookup: Lookup) => number;

const TOKEN = /\d+(?:\.\d+)?|[A-Za-z_][\w.]*|:=|\S/g;
const OPERATORS: readonly Readonly<Record<string, (a: number, b: number) => number>>[] = [
  { "+": (a, b) => a + b, "-": (a, b) => a - b },
  { "*": (a, b) => a * b, "/": (a, b) => a / b },
];

export interface Label {
  readonly assignments: ReadonlyMap<string, Expression>;
  /** Every name that the right-hand sides read. */
  readonly reads: readonly string[];
}

/** Throws an error that says what was expected. */
export function parseLabel(text: string): Label {
  const tokens: string[] = text.match(TOKEN) ?? [];
  const reads: string[] = [];
  const accept = (...wanted: string[]): boolean => wanted.includes(tokens[0] ?? "") && Boolean(tokens.shift());
  const fail = (wanted: string): never => {
    throw new Error(`Expected ${wanted} at "${tokens.join(" ")}". Write do(variable := expression).`);
  };
  const expect = (...wanted: string[]): boolean => accept(...wanted) || fail(`"${wanted[0]}"`);
  const name = (): string => (/^[A-Za-z_]/.test(tokens[0] ?? "") ? (tokens.shift() ?? "") : fail("a name"));

  function operand(): Expression {
    if (accept("-")) {
      const inner = operand();
      return (lookup) => -inner(lookup);
    }
    if (accept("(")) {
      const inner = expression(0);
      expect(")");
      return inner;
    }
    const constant = accept("true")
      ? 1
      : accept("false")
        ? 0
        : /^\d/.test(tokens[0] ?? "")
          ? Number(tokens.shift())
          : undefined;
    if (constant !== undefined) return () => constant;
    const variable = name();
    reads.push(variable);
    return (lookup) => lookup(variable);
  }

  function expression(level: number): Expression {
    const operators = OPERATORS[level];
    if (!operators) return operand();
    let result = expression(level + 1);
    for (let apply = operators[tokens[0] ?? ""]; apply && tokens[0]?.length === 1; apply = operators[tokens[0] ?? ""]) {
      tokens.shift();
      const [left, right, operator] = [result, expression(level + 1), apply];
      result = (lookup) => operator(left(lookup), right(lookup));
    }
    return result;
  }

  const assignments = new Map<string, Expression>();
  expect("do");
  expect("(");
  do {
    const variable = name();
    expect(":=", "=");
    assignments.set(variable, expression(0));
  } while (accept(","));
  expect(")");
  if (tokens.length > 0) fail("the end");
  return { assignments, reads };
}
