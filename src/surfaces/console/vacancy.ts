/**
 * While the node is stopped, another program can listen on its port, and is then the console's origin: open tabs send
 * it their tokens. So sessions outlast only a prompt restart on the same address.
 */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { serverSettings } from "../../kernel/config/server.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { revokeCredential } from "../../kernel/identity/credentials.ts";
import { writePrivateFile } from "../../platform/files.ts";
import { runningNodes } from "../../platform/home.ts";

const MARK_EVERY_MS = 20_000;
const LONGEST_VACANCY_MS = 60_000;

/** Keeps a note of when the node last held its address. A node that nobody has signed in to keeps none. */
export class Vacancy {
  readonly #kernel: Kernel;
  readonly #file: string;
  #watching = false;

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
    this.#file = join(kernel.home, "console.json");
  }

  /** Ends the sessions that may have been sent to someone else. Call it before the node answers anyone. */
  async review(): Promise<void> {
    const { config, home, store, url, now } = this.#kernel;
    if (!existsSync(this.#file)) return;
    const last = JSON.parse(readFileSync(this.#file, "utf8")) as { url: string; at: number };
    // Behind a proxy the origin is the proxy's, and beside a running replica the sessions are that replica's.
    const heldByOthers = config.read(serverSettings).server.publicUrl || runningNodes(home).length > 1;
    if (!heldByOthers && (last.url !== url || now() - last.at > LONGEST_VACANCY_MS)) {
      const sessions = await store.db
        .selectFrom("credentials")
        .select("id")
        .where("run_key", "like", "console:%")
        .where("revoked_at", "is", null)
        .execute();
      await this.#kernel.commit(async (tx) => {
        for (const { id } of sessions) await revokeCredential(tx, id);
      });
    }
    this.watch();
  }

  watch(): void {
    if (!this.#watching) this.#kernel.every(MARK_EVERY_MS, "console address", () => this.mark());
    this.#watching = true;
    this.mark();
  }

  mark(): void {
    const { url, now } = this.#kernel;
    if (this.#watching) writePrivateFile(this.#file, JSON.stringify({ url, at: now() }));
  }
}
