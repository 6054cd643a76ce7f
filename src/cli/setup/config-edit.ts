/** Changes one value of the configuration file, and keeps everything else as it was typed. */
import { isDeepStrictEqual } from "node:util";
import { type Document, isCollection, isScalar, isSeq, parseDocument, type ScalarTag } from "yaml";
import { valueAt, withValue } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { SettingsFile, TextFile } from "./settings-file.ts";

type Path = readonly string[];

/** Holds the digits of an argument such as `0123` or a long id, which would be written back as another number. */
class Digits {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

const DIGITS: ScalarTag = {
  tag: "tag:yaml.org,2002:float",
  default: true,
  test: /^(\+\d+|-?0\d+|-?\d{16,}|[-+]?\d*\.\d+|[-+]?[\d.]+[eE][-+]?\d+)$/,
  identify: (value) => value instanceof Digits,
  resolve: (text) => new Digits(text),
  stringify: ({ value }) => (value as Digits).text,
};

const parse = (text: string): Document => parseDocument(text, { merge: true, customTags: (tags) => [DIGITS, ...tags] });

function setInYaml(document: Document, path: Path, value: unknown): void {
  for (let depth = 1; depth < path.length; depth++) {
    const outer = path.slice(0, depth);
    if (!isCollection(document.getIn(outer))) document.setIn(outer, document.createNode({}));
  }
  const old = document.getIn(path);
  if (isSeq(old) && Array.isArray(value)) {
    // The items that stay keep their comments.
    old.items = value.map((each) => old.items.find((item) => isScalar(item) && item.value === each) ?? each);
    return;
  }
  document.setIn(path, document.createNode(value, { flow: Array.isArray(value) && value.join().length < 70 }));
}

export function openConfig(path: string): TextFile {
  return path.endsWith(".json") ? new SettingsFile(path) : new TextFile(path);
}

/** A value as typed, fit to be given back to `setInConfig`. */
export function getInConfig(file: TextFile, path: Path): unknown {
  return file instanceof SettingsFile ? file.get(path) : valueAt(parse(file.text).toJS(), path);
}

/** The result is checked to hold exactly that change: through a YAML anchor, an edit could reach another agent. */
export function setInConfig(file: TextFile, path: Path, value: unknown): void {
  if (file instanceof SettingsFile) {
    file.set(path, value);
    return;
  }
  const document = parse(file.text);
  const before: unknown = document.toJS();
  if (isDeepStrictEqual(valueAt(before, path), value)) return;
  setInYaml(document, path, value);
  if (!isDeepStrictEqual(document.toJS(), withValue(before, path, value)))
    throw new AmbitError(
      "invalid_config",
      `${file.path}: "${path.join(".")}" is shared through a YAML anchor or alias. Write it out in full, then try again. Nothing was changed.`,
    );
  file.text = document.toString({ lineWidth: 0, flowCollectionPadding: false });
}
