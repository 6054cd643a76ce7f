/** The node-wide limits that all model traffic shares, whoever sends it. */
import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Call } from "../../kernel/action.ts";
import { type Account, type Hold, reserve, settle } from "../../kernel/budget.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Outcome, Request } from "../../kernel/gate/request.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { Cancellation } from "../../platform/cancellation.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { modelError } from "./failures.ts";
import { Holds, NODE_ACCOUNT } from "./holds.ts";
import type { TokenUsage } from "./messages.ts";
import { type Spend, spendOf } from "./prices.ts";
import { type ModelConfig, modelSettings } from "./settings.ts";
import { type Conversation, TokenBounds } from "./token-bound.ts";

/** One request to a provider, as the meter follows it. */
export interface Flight {
  /** Aborts when the caller goes or the model's time is up. */
  readonly signal: AbortSignal;
  /** Whether the provider may charge for it. If so, and `usage` stays unknown, the whole ceiling is charged. */
  billable: boolean;
  usage?: TokenUsage;
}

/** A request that is about to be sent. */
export interface FlightPlan extends Conversation {
  readonly model: ModelConfig;
  readonly outputLimit: number;
  readonly ceiling: Spend;
}

/** Output is held against the rate up to this, which is about what a model writes in a minute. */
const OUTPUT_A_MINUTE = 8192;
/** Prose and code have at least this many bytes to a token. */
const BYTES_A_TOKEN = 3;
/** A budget that has room again this soon is waited for. */
const SHORT_WAIT_SECONDS = 65;
/** Another replica's settlement raises no event here, so a waiting request looks this often. */
const LOOK_SECONDS = 1;

const isOverBudget = (error: unknown): error is AmbitError =>
  error instanceof AmbitError && error.code === "budget_exceeded";

export class Meter {
  readonly #kernel: Kernel;
  readonly #events = new EventEmitter().setMaxListeners(0);
  /** The trace ids of this replica's calls that hold a reservation and have not settled it. */
  readonly #holding = new Set<string>();
  readonly #bounds = new TokenBounds();
  /** The calls that wait to be sent. Only the first may go, so that small ones cannot starve a large one. */
  readonly #line = new Set<Call>();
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
    return { id: NODE_ACCOUNT, budget: { usdPerHour, ...(usdPerDay !== undefined && { usdPerDay }) } };
  }

  rateAccount(): Account {
    const { tokensPerMinute } = this.#kernel.config.read(modelSettings).modelLimits;
    return { id: NODE_ACCOUNT, budget: { tokensPerMinute } };
  }

  /** The most input tokens, cached or not, in a request of so many bytes. */
  mostInput(conversation: Conversation, bytes: number): number {
    return Math.min(bytes, this.#bounds.of(conversation, this.#kernel.now()).whole);
  }

  /**
   * Calls a model action through the gate. Calls in flight, on any replica, hold their ceilings and give most of them
   * back, so a refusal for budget stands only once none is left, and the window will not have room within about a minute.
   */
  async pass(request: Request): Promise<Outcome> {
    const { cancellation = new Cancellation() } = request;
    for (;;) {
      const since = this.#kernel.committer.head.size;
      const outcome = await this.#kernel.gate.call(request);
      if (outcome.ok || !isOverBudget(outcome.error)) return outcome;
      // If the store cannot be read, the gate says so on the next attempt.
      if (!(await this.#mayHaveRoom(outcome.error, since, cancellation).catch(() => true))) return outcome;
    }
  }

  /** Waits until the budget behind a refusal is worth another attempt. Gives false, at once, if the refusal stands. */
  async #mayHaveRoom({ details }: AmbitError, since: number, cancellation: Cancellation): Promise<boolean> {
    const { catalog, now } = this.#kernel;
    const actions = catalog.all().filter((action) => action.group === "models" && action.effect === "act");
    const holds = new Holds(
      this.#kernel,
      actions.map(({ name }) => name),
      String(details.rule),
      since,
    );
    const seconds = Number(details.retryAfterSeconds);
    if (!(seconds <= SHORT_WAIT_SECONDS || (await holds.anyOpen()))) return holds.anySettled();
    const until = now() + Math.min(seconds || SHORT_WAIT_SECONDS, SHORT_WAIT_SECONDS) * 1000;
    while (now() < until && !cancellation.cancelled) {
      const settlements = this.#settlements;
      if (await holds.anySettled()) break;
      if (settlements === this.#settlements) await this.#nextSettlement(cancellation, LOOK_SECONDS);
    }
    return true;
  }

  /** For a model action's handler: waits for a place and for room in the rate, runs `send`, and settles the cost. */
  async fly<T>(call: Call, plan: FlightPlan, send: (flight: Flight) => Promise<T>): Promise<T> {
    const { model, ceiling, outputLimit } = plan;
    this.#holding.add(call.id);
    call.settle({ tokens: 0, usd: 0 });
    const input = this.#bounds.of(plan, this.#kernel.now());
    const hold = await this.#board(call, input.tokens, Math.min(outputLimit, OUTPUT_A_MINUTE));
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
      const unknown = flight.billable && !flight.usage;
      const { tokens, usd } = flight.usage ? spendOf(model, flight.usage) : unknown ? ceiling : { tokens: 0, usd: 0 };
      call.settle({ tokens, usd });
      if (flight.usage) input.learn(flight.usage);
      if (!unknown) await call.commit((tx) => this.#release(tx, hold, tokens));
    }
  }

  async #board(call: Call, input: number, output: number): Promise<Hold> {
    this.#line.add(call);
    try {
      while (!call.cancellation.cancelled) {
        const { callsAtOnce } = this.#kernel.config.read(modelSettings).modelLimits;
        const [first] = this.#line;
        const mayGo = first === call && this.#flying < callsAtOnce;
        const hold = mayGo && (await call.commit((tx) => this.#holdRate(tx, input, output)));
        if (hold) {
          this.#flying++;
          return hold;
        }
        await this.#nextSettlement(call.cancellation, mayGo ? LOOK_SECONDS : SHORT_WAIT_SECONDS);
      }
      throw new AmbitError("cancelled", "The model call was cancelled.");
    } finally {
      this.#line.delete(call);
      this.#events.emit("settled");
    }
  }

  /**
   * Holds all that a request can use, if the rate has room. One that could use more than the whole rate needs room
   * only for its likely size, and overdraws the rest, so that no other is sent until its real use is known.
   */
  async #holdRate({ db, now }: Tx, input: number, output: number): Promise<Hold | undefined> {
    const account = this.rateAccount();
    const [bound, rate] = [input + output, account.budget.tokensPerMinute as number];
    const tokens = bound <= rate ? bound : Math.min(input / BYTES_A_TOKEN + output, rate);
    try {
      const hold = await reserve(db, [account], { tokens }, now);
      await settle(db, hold, { tokens: bound });
      return { ...hold, cost: { tokens: bound } };
    } catch (error) {
      if (isOverBudget(error)) return undefined;
      throw error;
    }
  }

  /** Use beyond the hold counts from now, since the hold's own minute may be over. */
  async #release({ db, now }: Tx, hold: Hold, tokens: number): Promise<void> {
    const excess = tokens - (hold.cost.tokens ?? 0);
    if (excess <= 0) return settle(db, hold, { tokens });
    return settle(db, await reserve(db, [this.rateAccount()], {}, now), { tokens: excess });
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
