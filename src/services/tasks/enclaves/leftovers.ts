import { readdir } from "node:fs/promises";
import { join } from "node:path";
import type { Kernel } from "../../../kernel/feature.ts";
import { Turns } from "../../../platform/waiting.ts";
import type { Enclaves } from "./enclaves.ts";
import { remoteOf, SHARED } from "./exchange.ts";

/** An enclave of a shared repository has files on each machine that ran its task. Each removes its own, once it is destroyed. */
export class Leftovers {
  readonly #kernel: Kernel;
  readonly #enclaves: Enclaves;
  readonly #turns = new Turns();
  #stopped = false;

  constructor(kernel: Kernel, enclaves: Enclaves) {
    [this.#kernel, this.#enclaves] = [kernel, enclaves];
    kernel.changes.on("enclave", (id) => this.sweep(id));
  }

  /** Looks at one enclave, or at all that have a folder here. */
  sweep(only = ""): void {
    if (!remoteOf(this.#kernel)) return;
    void this.#turns.take(async () => {
      const here = await readdir(join(this.#kernel.home, "enclaves")).catch(() => []);
      for (const id of here.filter((each) => each === (only || each))) {
        if (this.#stopped) return;
        await this.#remove(id).catch((err: unknown) =>
          this.#kernel.logger.warn({ err, enclave: id }, "An enclave's files could not be removed"),
        );
      }
    });
  }

  stop(): Promise<void> {
    this.#stopped = true;
    return this.#turns.ended();
  }

  async #remove(id: string): Promise<void> {
    const enclave = await this.#enclaves.find(id);
    if (enclave?.repository !== SHARED || enclave.status !== "destroyed") return;
    if (!(await this.#enclaves.worktree(enclave).isOccupied())) await this.#enclaves.dismantle(enclave);
  }
}
