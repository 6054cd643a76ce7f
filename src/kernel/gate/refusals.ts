import { newId } from "../../platform/ids.ts";
import type { AmbitError } from "../../protocols/problem.ts";
import { ANONYMOUS } from "../config/core.ts";
import type { Core } from "../core.ts";
import type { Passage } from "./passage.ts";

/** Refusals cost the caller nothing, so what they keep is bounded: junk must not push real payloads out. */
const MAX_KEPT_INPUT = 256 * 1024;
const STRANGERS_PER_MINUTE = 10;
/** These are already in the log, or cannot be put there. */
const NOT_REFUSALS = new Set(["approval_pending", "log_unavailable"]);

export class Refusals {
  readonly #core: Core;
  #minute = 0;
  #logged = 0;
  #skipped = 0;

  constructor(core: Core) {
    this.#core = core;
  }

  /** Throws `Overtaken` if the caller's authority has changed meanwhile, since the refusal may no longer hold. */
  async record(passage: Passage, error: AmbitError): Promise<void> {
    if (NOT_REFUSALS.has(error.code) || passage.started) return;
    if (passage.caller.kind === "anonymous" && !this.#strangerMayLog()) return;
    if (typeof error.details.rule === "string") passage.rule = error.details.rule;
    passage.cost = undefined;
    const input = passage.keptInput();
    const kept = {
      input: input && input.length <= MAX_KEPT_INPUT ? input : undefined,
      result: JSON.stringify(error.toProblem()),
    };
    await this.#core.committer.append(
      passage.entry("denied", { ...kept, code: error.code }),
      () => passage.caller.state === "current",
    );
  }

  /** Logs a failed authentication, at a bounded rate. Each entry counts those left out before it. */
  async unauthenticated(via: string, id: string = newId()): Promise<void> {
    if (!this.#strangerMayLog()) return;
    const detail = this.#skipped > 0 ? { skipped: this.#skipped } : undefined;
    this.#skipped = 0;
    const who = { id, agent: ANONYMOUS, kind: "anonymous", via, config: this.#core.config.version } as const;
    // The caller is refused whether or not this can be written.
    await this.#core.committer
      .append({ ...who, action: "authenticate", decision: "deny", outcome: "denied", code: "unauthenticated", detail })
      .catch(() => {});
  }

  #strangerMayLog(): boolean {
    const minute = Math.floor(this.#core.now() / 60_000);
    if (minute !== this.#minute) [this.#minute, this.#logged] = [minute, 0];
    if (this.#logged++ < STRANGERS_PER_MINUTE) return true;
    this.#skipped++;
    return false;
  }
}
