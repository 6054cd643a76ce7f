import { diffLines } from "diff";
import { Fragment, type ReactNode, useMemo } from "react";
import { isObject, type JsonObject } from "../../../src/protocols/json.ts";
import { visibleLine } from "../../../src/protocols/text.ts";
import { Code, Diff, Json, Stack } from "../../kit/index.ts";

/** What editing tools call the text before and after. */
const EDIT_FIELDS = [
  ["oldText", "newText"],
  ["old_string", "new_string"],
  ["old_str", "new_str"],
] as const;

const editFields = (value: unknown): readonly string[] | undefined =>
  EDIT_FIELDS.find((pair) => isObject(value) && pair.every((name) => typeof value[name] === "string"));

/** Every line of both texts is kept. Texts that are too slow to compare show as one removed and one added. */
function difference(before: string, after: string): string {
  const changes = diffLines(before, after, { timeout: 200 }) ?? [
    { value: before, removed: true, added: false },
    { value: after, removed: false, added: true },
  ];
  return changes
    .flatMap(({ value, added, removed }) =>
      value
        .replace(/\n$/, "")
        .split("\n")
        .map((line) => (added ? "+" : removed ? "-" : " ") + line),
    )
    .join("\n");
}

function Edit({ before, after }: { before: string; after: string }): ReactNode {
  return <Diff>{useMemo(() => difference(before, after), [before, after])}</Diff>;
}

function Value({ name, value }: { name: string; value: unknown }): ReactNode {
  if (typeof value === "string" && value !== "")
    return name === "diff" || value.startsWith("*** Begin Patch") ? <Diff>{value}</Diff> : <Code>{value}</Code>;
  if (!Array.isArray(value) || value.length === 0 || value.length > 100 || !value.every(editFields))
    return <Json value={value} />;
  return (
    <Stack>
      {[...value.entries()].map(([position, edit]) => (
        <Fields key={position} of={edit} />
      ))}
    </Stack>
  );
}

function Fields({ of }: { of: JsonObject }): ReactNode {
  const edit = editFields(of);
  const [before = "", after = ""] = edit?.map((name) => String(of[name])) ?? [];
  const rest = Object.entries(of).filter(([name]) => !edit?.includes(name));
  return (
    <>
      {rest.length > 0 && (
        <dl className="arguments">
          {rest.map(([name, value]) => (
            <Fragment key={name}>
              <dt className="mono muted">{visibleLine(name)}</dt>
              <dd>
                <Value name={name} value={value} />
              </dd>
            </Fragment>
          ))}
        </dl>
      )}
      {edit && <Edit before={before} after={after} />}
    </>
  );
}

/** Every argument, each in a box of its own so that no value can pose as another field. */
export function Arguments({ input }: { input: unknown }): ReactNode {
  const count = isObject(input) ? Object.keys(input).length : 0;
  if (!isObject(input) || count === 0 || count > 100) return <Json value={input} />;
  return (
    <>
      <Fields of={input} />
      <details>
        <summary className="muted">As JSON</summary>
        <Json value={input} />
      </details>
    </>
  );
}
