import { basename, dirname } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Environment } from "../../platform/home.ts";
import { Turns } from "../../platform/waiting.ts";
import { gitOutput } from "../../services/sources/git.ts";

interface Request {
  readonly names: Set<string>;
  readonly answer: Promise<Map<string, Buffer>>;
}

/** Reads what `git cat-file --batch` printed for these names. One that git does not have is left out. */
function objectsIn(output: Buffer, names: Iterable<string>): Map<string, Buffer> {
  const objects = new Map<string, Buffer>();
  let at = 0;
  for (const name of names) {
    const start = output.indexOf("\n", at) + 1;
    const size = /^[0-9a-f]+ \w+ (\d+)\n$/.exec(output.toString("utf8", at, start))?.[1];
    if (size !== undefined) objects.set(name, output.subarray(start, start + Number(size)));
    at = size === undefined ? start : start + Number(size) + 1;
  }
  return objects;
}

/**
 * Questions to git about files' history, for one check. Those asked together about one folder share a process, since
 * starting one for each file would take seconds for a wiki. Each is answered by the repository that holds the file.
 */
export class Repository {
  readonly #env: Environment;
  readonly #lastCommits = new Map<string, Promise<Map<string, string>>>();
  readonly #gathering = new Map<string, Request>();
  readonly #turns = new Turns();

  constructor(env: Environment) {
    this.#env = env;
  }

  /** The latest commit that changed a file. */
  async lastCommit(file: string): Promise<string | undefined> {
    const folder = dirname(file);
    if (!this.#lastCommits.has(folder)) this.#lastCommits.set(folder, this.#readLog(folder));
    return (await this.#lastCommits.get(folder))?.get(basename(file));
  }

  /** A file's content in a revision. */
  content(file: string, revision: string): Promise<Buffer | undefined> {
    return this.#object(dirname(file), `${revision}:./${basename(file)}`);
  }

  async hasCommit(file: string, commit: string): Promise<boolean> {
    return (await this.#object(dirname(file), commit)) !== undefined;
  }

  /** Whether a commit is where a shallow clone's history ends, and so seems to have written every file. */
  async isCutOff(file: string, commit: string): Promise<boolean> {
    const names = [commit, `${commit}^`];
    const [own, parent] = await Promise.all(names.map((name) => this.#object(dirname(file), name)));
    return !parent && /^parent /m.test(String(own).split("\n\n")[0] ?? "");
  }

  async #readLog(folder: string): Promise<Map<string, string>> {
    const git = async (...args: string[]): Promise<string> =>
      String((await this.#turns.take(() => gitOutput(folder, args, this.#env))) ?? "");
    // With -c a merge lists the files that it changed itself, always from the repository's root.
    const log = await git("log", "--format=/%H", "--name-only", "-z", "-c", "--no-renames", "--no-relative", "--", ".");
    const prefix = log && (await git("rev-parse", "--show-prefix")).slice(0, -1);
    const commits = new Map<string, string>();
    let commit = "";
    for (const field of log.split(/\0\n?/)) {
      const name = field.slice(prefix.length);
      if (field.startsWith("/")) commit = field.slice(1);
      else if (!commits.has(name)) commits.set(name, commit);
    }
    return commits;
  }

  async #object(folder: string, name: string): Promise<Buffer | undefined> {
    if (name.includes("\n")) return undefined;
    const request = this.#gathering.get(folder) ?? this.#gather(folder);
    request.names.add(name);
    return (await request.answer).get(name);
  }

  #gather(folder: string): Request {
    const names = new Set<string>();
    const answer = this.#turns.take(async () => {
      await nextTurn();
      this.#gathering.delete(folder);
      const output = await gitOutput(folder, ["cat-file", "--batch"], this.#env, `${[...names].join("\n")}\n`);
      return objectsIn(output ?? Buffer.alloc(0), names);
    });
    const request = { names, answer };
    this.#gathering.set(folder, request);
    return request;
  }
}
