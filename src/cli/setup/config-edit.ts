/** Changes lists in the configuration file, and keeps everything else as it was typed. */
import { isDeepStrictEqual } from "node:util";
import { type Document, isCollection, isScalar, isSeq, parseDocument } from "yaml";
import { valueAt, withValue } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { SettingsFile, TextFile } from "./settings-file.ts";

/** Numbers are read as text, so that an argument such as `0123` is written back digit for digit. */
const parse = (text: string): Document =>
  parseDocument(text, { schema: "failsafe", customTags: ["null"], merge: true });

function setYamlList(document: Document, path: readonly string[], names: readonly string[]): void {
  for (let depth = 1; depth < path.length; depth++)
    if (!isCollection(document.getIn(path.slice(0, depth))))
      document.setIn(path.slice(0, depth), document.createNode({}));
  const list = document.getIn(path);
  if (!isSeq(list)) {
    document.setIn(path, document.createNode(names, { flow: names.join().length < 70 }));
    return;
  }
  // The items that stay keep their comments.
  const { items } = list;
  list.items = names.map((name) => items.find((item) => isScalar(item) && item.value === name) ?? name);
}

export function openConfig(path: string): TextFile {
  return path.endsWith(".json") ? new SettingsFile(path) : new TextFile(path);
}

/** The result is checked to hold exactly that change: through a YAML anchor, an edit could reach another agent. */
export function setList(file: TextFile, path: readonly string[], names: readonly string[]): void {
  if (file instanceof SettingsFile) {
    file.set(path, names);
    return;
  }
  const document = parse(file.text);
  const before: unknown = document.toJS();
  if (isDeepStrictEqual(valueAt(before, path) ?? [], names)) return;
  setYamlList(document, path, names);
  if (!isDeepStrictEqual(document.toJS(), withValue(before, path, names)))
    throw new AmbitError(
      "invalid_config",
      `${file.path}: "${path.join(".")}" is shared through a YAML anchor or alias. Write it out in full, then connect again. Nothing was changed.`,
    );
  file.text = document.toString({ lineWidth: 0, flowCollectionPadding: false });
}
