/** A client runs its built-in tools itself. Each call stays open at the gate until the client says how it ended. */
import type { Call } from "../../kernel/action.ts";
import { AmbitError } from "../../protocols/problem.ts";

/** A handler sends this over its link to tell the hook that the tool may run. */
export const CLEARED = "host/cleared";

export interface Report {
  readonly response: unknown;
  /** Empty if the tool succeeded. */
  readonly error: string;
}

interface Open {
  readonly run: string;
  readonly use: unknown;
  readonly subagent: unknown;
  readonly since: number;
  settle(report?: Report): unknown;
}

const MAX_OPEN = 1000;

export class Reports {
  /** The oldest comes first. */
  readonly #open = new Set<Open>();

  /** Gives nothing if the report never comes, as when the user refuses the call in the client. */
  expect(call: Call, settle: Open["settle"]): void {
    const [oldest] = this.#open;
    if (oldest && this.#open.size >= MAX_OPEN) this.#close(oldest);
    const { use, subagent } = call.link.meta ?? {};
    const open = { run: call.caller.run, use, subagent, since: Date.now(), settle };
    this.#open.add(open);
    call.cancellation.onCancel(() => this.#close(open));
  }

  /** Lets the tool run, and waits for its report. Throws `outcome_unknown` if none comes. */
  handOver(call: Call): Promise<Report> {
    return new Promise((resolve, reject) => {
      const message = "The client did not say how this call ended. It may have refused it, or been stopped.";
      this.expect(call, (report) => (report ? resolve(report) : reject(new AmbitError("outcome_unknown", message))));
      if (!call.cancellation.cancelled) call.link.notify?.(CLEARED, {});
    });
  }

  async deliver(run: string, use: string, report: Report): Promise<void> {
    for (const open of this.#open) if (open.run === run && open.use === use) await this.#close(open, report);
  }

  /** A subagent can work on after the turn that started it, so its calls stay open. */
  endTurn(run: string): void {
    for (const open of this.#open) if (open.run === run && !open.subagent) this.#close(open);
  }

  expire(ms: number): void {
    for (const open of this.#open) if (Date.now() - open.since > ms) this.#close(open);
  }

  #close(open: Open, report?: Report): unknown {
    return this.#open.delete(open) && open.settle(report);
  }
}
