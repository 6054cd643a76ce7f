/** The node-wide limits that all model traffic shares, whoever sends it. */
import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Call } from "../../kernel/action.ts";
import { type Account, type Hold, reserve, settle } from "../../kernel/budget.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Outcome, Request } from "../../kernel/gate/request.ts";
import { Cancellation } from "../../platform/cancellation.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { modelError } from "./failures.ts";
import type { Spend } from "./prices.ts";
import { type ModelConfig, modelSettings } from "./settings.ts";

/** One request to a provider, as the meter follows it. */
export interface Flight {
  /** Aborts when the caller goes or the model's time is up. */
  readonly signal: AbortSignal;
  /** Whether the provider may charge for it. If so, and `spent` stays unknown, the whole ceiling is charged. */
  billable: boolean;
  spent?: Spend;
}

/** Against the rate, a call holds at least this, or else its whole ceiling. */
const RATE_HOLD_TOKENS = 10_000;
/** A ceiling counts a token for each byte. Prose and code have at least this many bytes to a token. */
const BYTES_A_TOKEN = 3;
const REMEMBERED_RUNS = 1000;
/** A budget that has room again this soon is waited for. */
const SHORT_WAIT_SECONDS = 65;

const isOverBudget = (error: unknown): error is AmbitError =>
  error instanceof AmbitError && error.code === "budget_exceeded";

export class Meter {
  readonly #kernel: Kernel;
  readonly #events = new EventEmitter().setMaxListeners(0);
  /** By trace id, the accounts of each call that holds a reservation and has not settled it. */
  readonly #holding = new Map<string, readonly Account[]>();
  /** By run, in tokens, the ceiling of its latest request and what that came to. */
  readonly #latest = new Map<string, { ceiling: number; spent: number }>();
  #flying = 0;
  #settlements = 0;

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
    kernel.committer.onAppend((entries) => {
      if (this.#holding.size === 0) return;
      for (const { id } of entries) if (this.#holding.delete(id)) this.#settled();
    });
  }

  /** The node's dollar caps. A model action gives this as one of its `accounts`. */
  account(): Account {
    const { usdPerHour, usdPerDay } = this.#kernel.config.read(modelSettings).modelLimits;
    return { id: "models", budget: { usdPerHour, ...(usdPerDay !== undefined && { usdPerDay }) } };
  }

  rateAccount(): Account {
    const { tokensPerMinute } = this.#kernel.config.read(modelSettings).modelLimits;
    return { id: "models", budget: { tokensPerMinute } };
  }

  /**
   * Calls a model action through the gate. Calls in flight hold their ceilings and give most of them back, so a
   * refusal for budget stands only once none is left, and the window will not have room within about a minute.
   */
  async pass(request: Request): Promise<Outcome> {
    const { cancellation = new Cancellation() } = request;
    for (;;) {
      const settlements = this.#settlements;
      const outcome = await this.#kernel.gate.call(request);
      if (outcome.ok || !isOverBudget(outcome.error)) return outcome;
      if (settlements !== this.#settlements) continue;
      const seconds = Number(outcome.error.details.retryAfterSeconds);
      const rule = String(outcome.error.details.rule);
      const held = [...this.#holding.values()].flat().some(({ id }) => rule.startsWith(`budget:${id}:`));
      if (!held && !(seconds <= SHORT_WAIT_SECONDS)) return outcome;
      await this.#nextSettlement(cancellation, Math.min(seconds || SHORT_WAIT_SECONDS, SHORT_WAIT_SECONDS));
    }
  }

  /** For a model action's handler: waits for a place and for room in the rate, runs `send`, and settles the cost. */
  async fly<T>(call: Call, model: ModelConfig, ceiling: Spend, send: (flight: Flight) => Promise<T>): Promise<T> {
    this.#holding.set(call.id, [this.account(), ...call.caller.accounts]);
    call.settle({ tokens: 0, usd: 0 });
    const hold = await this.#board(call, ceiling);
    const abort = new AbortController();
    const flight: Flight = { signal: abort.signal, billable: false };
    const timer = setTimeout(() => abort.abort(), model.timeoutSeconds * 1000);
    const unlink = call.cancellation.onCancel(() => abort.abort());
    try {
      return await send(flight);
    } catch (error) {
      if (call.cancellation.cancelled) throw new AmbitError("cancelled", "The model call was cancelled.");
      if (!abort.signal.aborted) throw error;
      throw modelError("model_timeout", `The model "${model.name}" took over ${model.timeoutSeconds} s.`);
    } finally {
      clearTimeout(timer);
      unlink();
      this.#flying--;
      const unknown = flight.billable && !flight.spent;
      const { tokens, usd } = flight.spent ?? (unknown ? ceiling : { tokens: 0, usd: 0 });
      call.settle({ tokens, usd });
      if (tokens > 0) this.#remember(call.caller.run, ceiling.tokens, tokens);
      if (!unknown) await call.commit((tx) => settle(tx.db, hold, { tokens }));
    }
  }

  #remember(run: string, ceiling: number, spent: number): void {
    this.#latest.delete(run);
    this.#latest.set(run, { ceiling, spent });
    const [oldest = ""] = this.#latest.keys();
    if (this.#latest.size > REMEMBERED_RUNS) this.#latest.delete(oldest);
  }

  /** What is cached is known only afterwards. A request is taken to cost what its run's last did, plus what it has grown by. */
  #expected(run: string, ceiling: number): number {
    const last = this.#latest.get(run);
    const tokens =
      last && last.ceiling <= ceiling ? last.spent + (ceiling - last.ceiling) / BYTES_A_TOKEN : ceiling / BYTES_A_TOKEN;
    return Math.min(ceiling, Math.max(Math.ceil(tokens), RATE_HOLD_TOKENS));
  }

  async #board(call: Call, ceiling: Spend): Promise<Hold> {
    for (;;) {
      if (call.cancellation.cancelled) throw new AmbitError("cancelled", "The model call was cancelled.");
      const { callsAtOnce, tokensPerMinute } = this.#kernel.config.read(modelSettings).modelLimits;
      let seconds = SHORT_WAIT_SECONDS;
      if (this.#flying < callsAtOnce) {
        this.#flying++;
        const tokens = Math.min(this.#expected(call.caller.run, ceiling.tokens), tokensPerMinute);
        try {
          return await call.commit((tx) => reserve(tx.db, [this.rateAccount()], { tokens }, tx.now));
        } catch (error) {
          this.#flying--;
          if (!isOverBudget(error)) throw error;
          seconds = 1;
        }
      }
      await this.#nextSettlement(call.cancellation, seconds);
    }
  }

  #settled(): void {
    this.#settlements++;
    this.#events.emit("settled");
  }

  async #nextSettlement(cancellation: Cancellation, seconds: number): Promise<void> {
    const over = new AbortController();
    const { signal } = over;
    const unlink = cancellation.onCancel(() => over.abort());
    await Promise.any([once(this.#events, "settled", { signal }), sleep(seconds * 1000, null, { signal })]).catch(
      () => {},
    );
    over.abort();
    unlink();
  }
}
