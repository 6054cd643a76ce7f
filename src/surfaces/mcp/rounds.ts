import { randomUUID } from "node:crypto";
import type { CallerLink } from "../../kernel/action.ts";
import { Cancellation } from "../../platform/cancellation.ts";
import { isObject, type JsonObject } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";

/** How long a call waits for its client to come back with answers. */
const PATIENCE_MS = 10 * 60_000;

/** One request's part in a call. */
export interface Leg {
  readonly run: string;
  readonly link: CallerLink;
  readonly cancellation: Cancellation;
  readonly requestState?: unknown;
  readonly inputResponses?: unknown;
}

interface Question {
  readonly request: { method: string; params: JsonObject };
  resolve(answer: JsonObject): void;
  reject(error: Error): void;
}

class Parked {
  readonly run: string;
  readonly questions = new Map<string, Question>();
  readonly cancellation = new Cancellation();
  readonly result: Promise<JsonObject>;
  link: CallerLink = {};
  asked = (): void => {};
  timer: NodeJS.Timeout | undefined;
  #count = 0;

  constructor({ run, link }: Leg, start: Start) {
    this.run = run;
    this.link = link;
    this.result = start(
      {
        meta: link.meta,
        capabilities: link.capabilities,
        progress: link.progress && ((update) => this.link.progress?.(update)),
        notify: link.notify && ((method, params) => this.link.notify?.(method, params)),
        request: (method, params, key = `input-${++this.#count}`) =>
          new Promise((resolve, reject) => {
            this.questions.set(key, { request: { method, params }, resolve, reject });
            // Questions that are put together go out together.
            setImmediate(() => this.asked());
          }),
      },
      this.cancellation,
    );
    this.cancellation.onCancel(() => {
      for (const { reject } of this.questions.values())
        reject(new AmbitError("cancelled", "The caller did not answer."));
    });
  }
}

type Start = (link: CallerLink, cancellation: Cancellation) => Promise<JsonObject>;

/**
 * A 2026 client is asked by ending its request with `input_required`; it then sends the request again with the
 * answers. The call stays parked meanwhile, so it passes the gate once and runs once.
 */
export class Rounds {
  readonly #parked = new Map<unknown, Parked>();

  async run(leg: Leg, start: Start): Promise<JsonObject> {
    const { elicitation, sampling } = leg.link.capabilities ?? {};
    if (leg.requestState === undefined && !elicitation && !sampling) return start(leg.link, leg.cancellation);
    const call = leg.requestState === undefined ? new Parked(leg, start) : this.#resume(leg);
    const unlink = leg.cancellation.onCancel(() => call.cancellation.cancel());
    const result = await new Promise<JsonObject | undefined>((resolve, reject) => {
      call.asked = () => call.questions.size > 0 && resolve(undefined);
      call.result.then(resolve, reject);
      call.asked();
    }).finally(unlink);
    if (result) return result;
    const requestState = randomUUID();
    call.link = {};
    call.timer = setTimeout(() => this.#parked.delete(requestState) && call.cancellation.cancel(), PATIENCE_MS).unref();
    this.#parked.set(requestState, call);
    const inputRequests = Object.fromEntries([...call.questions].map(([key, { request }]) => [key, request]));
    return { resultType: "input_required", inputRequests, requestState };
  }

  #resume({ run, link, requestState, inputResponses }: Leg): Parked {
    const call = this.#parked.get(requestState);
    if (call?.run !== run)
      throw new AmbitError("invalid_input", "This requestState is unknown or has expired. The call was not run again.");
    this.#parked.delete(requestState);
    clearTimeout(call.timer);
    call.link = link;
    for (const [key, answer] of Object.entries(isObject(inputResponses) ? inputResponses : {})) {
      if (!isObject(answer)) continue;
      call.questions.get(key)?.resolve(answer);
      call.questions.delete(key);
    }
    return call;
  }
}
