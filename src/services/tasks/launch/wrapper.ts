import { mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Environment } from "../../../platform/home.ts";
import { packageFile } from "../../../platform/package.ts";
import type { Child, Processes } from "../../../platform/processes.ts";
import { Hopeless } from "../runner.ts";
import { SANDBOX_FIX, type SandboxOrder } from "./sandbox.ts";

const IDLE_MS = 30_000;

/**
 * The process that turns programs into confined command lines, and is their proxy to a list of hosts. The library
 * keeps that list in globals and takes a quarter of a second to start, so programs with one list share one of these.
 */
export class Wrapper {
  /** The library puts sockets in TMPDIR, whose path must be short, and looks at its working folder. */
  readonly folder = mkdtempSync(join(tmpdir(), "ambit-"));
  /** Once false, another is needed. */
  usable = true;
  readonly #child: Child;
  readonly #replies: AsyncIterator<string>;
  readonly #gone: Promise<unknown>;
  #complaint = "";
  #users = 0;
  #idle: NodeJS.Timeout | undefined;

  constructor(processes: Processes, hosts: readonly string[], env: Environment) {
    const args = [packageFile("dist/workers/sandbox.js"), JSON.stringify(hosts)];
    // The library lets every sandbox write in some folders of this home, such as .npm/_logs, if they exist.
    const folders = { HOME: this.folder, TMPDIR: this.folder };
    this.#child = processes.spawn(process.execPath, args, { cwd: this.folder, env: { ...env, ...folders } });
    this.#replies = createInterface(this.#child.process.stdout)[Symbol.asyncIterator]();
    this.#child.process.stderr.setEncoding("utf8").on("data", (text: string) => {
      this.#complaint = (this.#complaint + text).slice(-4000);
    });
    this.#gone = this.#child.exited.then(() => {
      this.usable = false;
      return rm(this.folder, { recursive: true, force: true });
    });
  }

  /** Gives `run` the line for `sh -c`, and keeps the proxy up until that is over. */
  async wrap<T>(order: SandboxOrder, run: (line: string) => Promise<T>): Promise<T> {
    clearTimeout(this.#idle);
    this.#users++;
    try {
      this.#child.process.stdin.write(`${JSON.stringify(order)}\n`);
      const { done, value } = await this.#replies.next();
      if (done) await this.#gone;
      const { line, error } = done ? { line: "", error: this.#complaint.trim() } : JSON.parse(value);
      if (!line) throw noSandbox(error);
      return await run(line);
    } finally {
      if (--this.#users === 0) this.#idle = setTimeout(() => this.close(), this.usable ? IDLE_MS : 0).unref();
    }
  }

  /** Ends it, once the programs that use it have ended. */
  close(): Promise<unknown> | undefined {
    this.usable = false;
    if (this.#users > 0) return undefined;
    this.#child.process.stdin.end();
    return this.#gone;
  }
}

export const noSandbox = (cause: string): Hopeless =>
  new Hopeless("sandbox_unavailable", `No sandbox can be made here: ${cause}\n${SANDBOX_FIX}`);
