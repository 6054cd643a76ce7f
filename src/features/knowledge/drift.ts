/** Whether wiki pages lag what they cite. Needs no node: the evidence is in the project and its git history. */
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { UserDocument } from "../../kernel/config/document.ts";
import { readText } from "../../platform/files.ts";
import type { Environment } from "../../platform/home.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { Card } from "../../services/sources/index.ts";
import type { WikiPage } from "../../services/sources/library/library.ts";
import { cleanPath, textDigest } from "../../services/sources/paths.ts";
import { Repository } from "./repository.ts";

const CONFIRMED_FILE = "ambit.confirmed.json";
/** Copying a folder gives its files times that are a little apart, in any order. */
const COPY_SLACK_MS = 2000;
/** Stands for a version that differs from every one on the disk. */
const EARLIER = "earlier";
const NO_HISTORY = "no-history";

/** A version of a page, and the digest that each cited document had when it was written or confirmed. */
const baselineSchema = z.object({ digest: z.string(), cites: z.record(z.string(), z.string()) });
export type Baseline = z.output<typeof baselineSchema>;

export interface Drift {
  readonly page: string;
  readonly cited: string;
  /** `unknown`: the page is older than a shallow clone's history. */
  readonly reason: "changed" | "gone" | "unknown";
}

/** Where a running node keeps what it has seen, which covers edits that are not committed. */
export interface Baselines {
  get(page: string): Promise<Baseline | undefined>;
  set(page: string, baseline: Baseline): Promise<void>;
}

function confirmations(folder: string): Record<string, Baseline> {
  const file = join(folder, CONFIRMED_FILE);
  return existsSync(file)
    ? new UserDocument(CONFIRMED_FILE, readText(file)).parse(z.record(z.string(), baselineSchema))
    : {};
}

/** Records that these pages are right about what they cite as it is now. The file is meant to be committed. */
export function confirmPages(folder: string, pages: readonly WikiPage[], paths: readonly string[]): string[] {
  const all = confirmations(folder);
  for (const path of paths.map(cleanPath)) {
    const page = pages.find((each) => each.path === path);
    if (!page) throw new AmbitError("not_found", `There is no wiki page ${path}. A path is <source>/<path within it>.`);
    const gone = page.cites.find(({ card }) => !card);
    if (gone) throw new AmbitError("conflict", `${path} cites ${gone.path}, which is gone. Edit the page.`);
    all[path] = {
      digest: page.digest,
      cites: Object.fromEntries(page.cites.map(({ path, card }) => [path, card?.digest ?? ""])),
    };
  }
  const sorted = Object.entries(all).sort(([a], [b]) => (a < b ? -1 : 1));
  writeFileSync(join(folder, CONFIRMED_FILE), `${JSON.stringify(Object.fromEntries(sorted), null, 2)}\n`);
  return paths.map(cleanPath);
}

const contentDigest = (bytes: Uint8Array): string =>
  textDigest(new TextDecoder().decode(bytes).replace(/\r\n?/g, "\n"));

/** Undefined if git does not have the file at all, so that its time must decide. */
async function versionAt(
  repository: Repository,
  commit: string,
  file: string,
  { digest }: Card,
): Promise<string | undefined> {
  const then = await repository.content(file, commit);
  if (!then) {
    const cameLater = (await repository.hasCommit(file, commit)) && (await repository.content(file, "HEAD"));
    return cameLater ? EARLIER : undefined;
  }
  // The digest of HTML or PDF is of its extracted text, which the bytes alone do not give.
  return existsSync(file) && contentDigest(then) === contentDigest(readFileSync(file)) ? digest : contentDigest(then);
}

/** The commit that made the page what it is. Undefined if it has been edited since, or is in no repository. */
async function lastCommit(repository: Repository, page: WikiPage): Promise<string | undefined> {
  const commit = await repository.lastCommit(page.file);
  if (!commit || (await versionAt(repository, commit, page.file, page)) !== page.digest) return undefined;
  return (await repository.isCutOff(page.file, commit)) ? NO_HISTORY : commit;
}

export class DriftCheck {
  readonly #folder: string;
  readonly #env: Environment;
  readonly #baselines: Baselines | undefined;

  constructor(folder: string, env: Environment, baselines?: Baselines) {
    [this.#folder, this.#env, this.#baselines] = [folder, env, baselines];
  }

  async of(pages: readonly WikiPage[]): Promise<Drift[]> {
    const citing = pages.filter(({ cites }) => cites.length > 0);
    const confirmed = citing.length > 0 ? confirmations(this.#folder) : {};
    const found: Drift[] = [];
    const repository = new Repository(this.#env);
    const baselines = await Promise.all(citing.map((page) => this.#baseline(repository, page)));
    for (const [at, page] of citing.entries()) {
      const ruling = confirmed[page.path];
      const { cites } = baselines[at] as Baseline;
      for (const { path: cited, card } of page.cites) {
        const accepted = [cites[cited], ruling?.digest === page.digest ? ruling.cites[cited] : undefined];
        if (card && accepted.includes(card.digest)) continue;
        const unknown = accepted[0] === NO_HISTORY && accepted[1] === undefined;
        found.push({ page: page.path, cited, reason: !card ? "gone" : unknown ? "unknown" : "changed" });
      }
    }
    return found;
  }

  async #baseline(repository: Repository, page: WikiPage): Promise<Baseline> {
    const seen = await this.#baselines?.get(page.path);
    const known = seen?.digest === page.digest ? seen.cites : {};
    const wanted = page.cites.filter(({ path, card }) => card && !Object.hasOwn(known, path));
    const baseline = { digest: page.digest, cites: { ...known } };
    if (wanted.length === 0) return baseline;
    const commit = await lastCommit(repository, page);
    for (const { path, file, card } of wanted) {
      if (!card) continue;
      const fromHistory = commit === NO_HISTORY ? commit : commit && (await versionAt(repository, commit, file, card));
      const isNewer = Date.parse(card.at ?? "") > Date.parse(page.at ?? "") + (seen ? 0 : COPY_SLACK_MS);
      baseline.cites[path] = fromHistory ?? (isNewer ? EARLIER : card.digest);
    }
    if (commit !== NO_HISTORY) await this.#baselines?.set(page.path, baseline);
    return baseline;
  }
}
