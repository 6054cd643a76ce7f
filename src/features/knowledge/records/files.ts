import { randomUUID } from "node:crypto";
import { existsSync, lstatSync, mkdirSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { stringify } from "yaml";
import { z } from "zod";
import type { Config } from "../../../kernel/config/load.ts";
import type { Caller } from "../../../kernel/identity/caller.ts";
import type { Taint } from "../../../kernel/labels.ts";
import { readText } from "../../../platform/files.ts";
import { shortId } from "../../../platform/ids.ts";
import { Slices } from "../../../platform/slices.ts";
import type { JsonObject } from "../../../protocols/json.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { folded } from "../../../services/sources/folding.ts";
import { sourceSettings } from "../../../services/sources/index.ts";
import { frontMatter, textList } from "../../../services/sources/library/front-matter.ts";

/** The name of the source that issues and mind maps are in. */
export const RECORDS = "records";

export const SHELVES = ["issues", "maps"] as const;
export type Shelf = (typeof SHELVES)[number];

/** A Markdown file with front matter. The file is the record: a person may edit it, and git may carry it. */
export interface StoredRecord {
  readonly id: string;
  readonly title: string;
  readonly cites: readonly string[];
  readonly fields: JsonObject;
  readonly body: string;
  readonly text: string;
  readonly taint: Taint;
}

const names = z.array(z.string());
/** A person may write one list of roles, as for a source. */
const readers = z.union([z.array(names), names.transform((roles) => [roles])]);
const taintSchema = z.object({ labels: names.default([]), readers });
/** A record that does not say who may read it, as when its front matter is broken, is for people only. */
const PEOPLE_ONLY: Taint = { labels: [], readers: [[]] };

function parse(id: string, text: string): StoredRecord {
  const { fields, end } = frontMatter(text);
  const taint = taintSchema.safeParse(fields).data ?? PEOPLE_ONLY;
  return {
    id,
    title: textList(fields.title)[0] ?? id,
    cites: textList(fields.cites),
    fields,
    body: text.slice(end).trim(),
    text,
    taint,
  };
}

export function newRecordId(title: string): string {
  const words = folded(title).match(/[a-z0-9]+/g) ?? [];
  return [...words.slice(0, 6).map((word) => word.slice(0, 15)), shortId().slice(0, 8)].join("-");
}

export class RecordFiles {
  readonly #parsed = new Map<string, { stamp: string; record: StoredRecord }>();

  /** Parses the files that are new, letting other calls run. The other methods never pause, so a save cannot race. */
  async readAhead(config: Config): Promise<void> {
    const unread = SHELVES.flatMap((shelf) => this.#files(config, shelf)).filter((file) => !this.#parsed.has(file));
    await new Slices().each(unread, (file) => this.#load(file));
  }

  /** The records that the caller may see, by id. */
  visible(caller: Caller, shelf: Shelf): StoredRecord[] {
    const narrowed = (path: string): boolean =>
      caller.chain.some(({ sources }) => sources && !sources.includes(path.split("/")[0] ?? ""));
    return this.#files(caller.config, shelf)
      .flatMap((file) => this.#load(file) ?? [])
      .filter(({ taint, cites }) => caller.maySee(taint) && !cites.some(narrowed));
  }

  /** One that the caller may not see is refused exactly as one that does not exist. */
  require(caller: Caller, shelf: Shelf, id: string): StoredRecord {
    const record = this.visible(caller, shelf).find((each) => each.id === id);
    if (!record)
      throw new AmbitError("not_found", `There is no such record among the ${shelf}. Leave out id to make a new one.`);
    return record;
  }

  save(config: Config, shelf: Shelf, id: string, fields: JsonObject, taint: Taint, body: string): StoredRecord {
    const text = `---\n${stringify({ ...fields, ...taint }, { lineWidth: 0, aliasDuplicateObjects: false })}---\n\n${body.trim()}\n`;
    this.write(config, shelf, `${id}.md`, text);
    return parse(id, text);
  }

  /** Atomic, and never through a link that stands in the file's place. */
  write(config: Config, shelf: Shelf, name: string, text: string): void {
    const file = join(this.#folder(config, shelf), name);
    const draft = join(dirname(file), `.${randomUUID()}.draft`);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(draft, text, { flush: true });
    renameSync(draft, file);
  }

  #folder(config: Config, shelf: Shelf): string {
    return resolve(config.folder, config.read(sourceSettings).recordsFolder, shelf);
  }

  #files(config: Config, shelf: Shelf): string[] {
    const folder = this.#folder(config, shelf);
    const names = existsSync(folder) ? readdirSync(folder).filter((name) => /\.md$/i.test(name)) : [];
    return names.sort().map((name) => join(folder, name));
  }

  #load(file: string): StoredRecord | undefined {
    const stats = lstatSync(file, { throwIfNoEntry: false });
    if (!stats?.isFile()) return undefined;
    const stamp = `${stats.ctimeMs} ${stats.size} ${stats.ino}`;
    if (this.#parsed.get(file)?.stamp !== stamp)
      this.#parsed.set(file, {
        stamp,
        record: parse(basename(file).slice(0, -3), readText(file).replace(/\r\n?/g, "\n")),
      });
    return this.#parsed.get(file)?.record;
  }
}
