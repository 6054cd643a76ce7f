import type { Actions, ResultOf } from "../kernel/action.ts";
import { AmbitError, type Problem } from "../protocols/problem.ts";

export type ActionName = keyof Actions;
/** Ambit's own actions are typed. Any other name, such as an upstream tool's, takes and gives `unknown`. */
export type InputOf<Name extends string> = Name extends ActionName ? Actions[Name]["input"] : unknown;
export type { ResultOf };

export interface Reply<Result> {
  readonly result: Result;
  readonly traceId: string;
  /** The stored result of an approved call that had already run. */
  readonly replay?: true;
}

/** The part of `fetch` that the client uses. */
export type Send = (
  url: string,
  init: { method: string; headers: Record<string, string>; body: string; signal?: AbortSignal },
) => Promise<{ readonly status: number; text(): Promise<string> }>;

export interface ClientOptions {
  readonly url: string;
  readonly token: string;
  readonly fetch?: Send;
  /** Reads a reply. `JSON.parse` by default, which rounds an upstream tool's 64-bit integers. */
  readonly parse?: (json: string) => unknown;
}

type Arguments<Name extends string> =
  Record<never, never> extends InputOf<Name>
    ? [input?: InputOf<Name>, signal?: AbortSignal]
    : [input: InputOf<Name>, signal?: AbortSignal];

/** Calls a node's actions. A refusal is thrown as an `AmbitError`; a held call has the code `approval_pending`. */
export class AmbitClient {
  readonly url: string;
  readonly #headers: Record<string, string>;
  readonly #send: Send;
  readonly #parse: (json: string) => unknown;

  constructor({ url, token, fetch: send = (...args) => fetch(...args), parse = JSON.parse }: ClientOptions) {
    this.url = url.replace(/\/$/, "");
    this.#headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    this.#send = send;
    this.#parse = parse;
  }

  async call<Name extends ActionName | (string & {})>(name: Name, ...args: Arguments<Name>): Promise<ResultOf<Name>> {
    return (await this.request(name, ...args)).result;
  }

  /** As `call`, with the trace id. */
  async request<Name extends ActionName | (string & {})>(
    name: Name,
    ...[input, signal]: Arguments<Name>
  ): Promise<Reply<ResultOf<Name>>> {
    const init = { method: "POST", headers: this.#headers, body: JSON.stringify(input ?? {}), signal };
    let status: number;
    let body: unknown;
    try {
      const response = await this.#send(`${this.url}/api/actions/${encodeURIComponent(name)}`, init);
      [status, body] = [response.status, this.#parse(await response.text())];
    } catch (cause) {
      signal?.throwIfAborted();
      throw new AmbitError("unreachable", `No Ambit node answered at ${this.url}.`, { status: 503, cause });
    }
    if (status !== 200) throw AmbitError.fromProblem(body as Problem);
    return body as Reply<ResultOf<Name>>;
  }
}
