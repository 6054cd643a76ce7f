/** Edits TOML as text, since a parse and rewrite would drop the user's comments. */
import { parse, stringify } from "smol-toml";
import { canonicalJson } from "../../protocols/jcs.ts";
import { isObject, type JsonObject, valueAt, withValue } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";

type Path = readonly string[];

/** A table header or a key with its value, by its full path. A comment or a blank line has no path. */
interface Statement {
  readonly text: string;
  readonly path: Path;
  readonly isHeader: boolean;
}

function tryParse(text: string): JsonObject | undefined {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}

function soleKeys(value: unknown): string[] {
  const [only, other] = isObject(value) ? Object.entries(value) : [];
  return only && !other ? [only[0], ...soleKeys(only[1])] : [];
}

function statementsOf(toml: string): Statement[] {
  const statements: Statement[] = [];
  let [table, text] = [[] as Path, ""];
  for (const line of toml.split(/(?<=\n)/)) {
    text += line;
    const value = tryParse(text);
    if (!value) continue;
    const [keys, isHeader] = [soleKeys(value), text.trimStart().startsWith("[")];
    if (isHeader) table = keys;
    statements.push({ text, isHeader, path: isHeader || keys.length === 0 ? keys : [...table, ...keys] });
    text = "";
  }
  return statements;
}

function rewrite(toml: string, at: Path, value: unknown): string {
  const kept = statementsOf(toml).filter(({ path }) => at.some((key, depth) => path[depth] !== key));
  const texts = kept.map(({ text }) => text.replace(/([^\n])$/, "$1\n"));
  if (value === undefined) return texts.join("");
  const header = kept.findIndex(({ isHeader, path }) => isHeader && path.join() === at.slice(0, -1).join());
  if (header !== -1 && !isObject(value))
    return texts.toSpliced(header + 1, 0, `${stringify(withValue({}, at.slice(-1), value)).trimEnd()}\n`).join("");
  return `${texts.join("").trimEnd()}\n\n${stringify(withValue({}, at, value)).trimEnd()}\n`.trimStart();
}

/** An emptied table may go or stay. */
const comparable = (value: unknown): string =>
  canonicalJson(
    JSON.parse(
      JSON.stringify(value, (key, inner) =>
        key && isObject(inner) && JSON.stringify(inner) === "{}" ? undefined : inner,
      ),
    ),
  );

/** Sets a value, or with none removes it. The result is checked to hold exactly that change. */
export function editToml(file: string, toml: string, at: Path, value: unknown): string {
  const wanted = withValue(parse(toml), at, value);
  // A value inside an inline table cannot be reached alone, so then the table around it is written again.
  for (let depth = at.length; depth > 0; depth--) {
    const path = at.slice(0, depth);
    const edited = rewrite(toml, path, valueAt(wanted, path));
    const result = tryParse(edited);
    if (result && comparable(result) === comparable(wanted)) return edited;
  }
  throw new AmbitError(
    "invalid_client_file",
    `${file}: "${at.join(".")}" cannot be edited safely. The file was left untouched.`,
  );
}
