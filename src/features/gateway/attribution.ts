import type { CallerLink } from "../../kernel/action.ts";
import { Slots } from "../../platform/slots.ts";
import { AmbitError } from "../../protocols/problem.ts";

/** A call that an upstream is working on. */
export interface Asker {
  readonly run: string;
  readonly link: CallerLink;
}

/** How long a server may go on with a call that was cancelled, and how long a question waits to be placed. */
const DOUBT_MS = 30_000;

interface Question {
  readonly suspects: Set<Asker>;
  settle(asker: Asker | undefined): void;
}

/**
 * Over stdio, a 2025 server does not say which call a question or a log message belongs to. It goes to a caller
 * only once no other run can be meant: a call that has asked does not finish, so those that do are ruled out.
 */
export class Attribution {
  readonly #open = new Slots<Asker>();
  readonly #questions = new Set<Question>();

  /**
   * Gives the function to call when the call ends. One that was `abandoned` may still be running upstream,
   * so for a while its run stays a suspect, which nothing reaches.
   */
  began(asker: Asker): (abandoned: boolean) => void {
    const leave = this.#open.add(asker);
    return (abandoned) => {
      leave();
      if (abandoned) setTimeout(this.#open.add({ run: asker.run, link: {} }), DOUBT_MS).unref();
      for (const question of this.#questions) {
        if (!question.suspects.delete(asker)) continue;
        if (abandoned) question.settle(undefined);
        else this.#review(question);
      }
    };
  }

  /** The caller that a notice is for, if only one run can be meant. */
  current(): Asker | undefined {
    return soleAsker(this.#open.values());
  }

  whoAsked(): Promise<Asker> {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => question.settle(undefined), DOUBT_MS).unref();
      const question: Question = {
        suspects: new Set(this.#open.values()),
        settle: (asker) => {
          clearTimeout(timer);
          this.#questions.delete(question);
          if (asker) resolve(asker);
          else
            reject(
              new AmbitError("conflict", "Ambit cannot tell which agent this is for. Set perRun: true on this server."),
            );
        },
      };
      this.#questions.add(question);
      this.#review(question);
    });
  }

  /** The server has given up on a question, so its call may finish after all. */
  withdrawn(): void {
    for (const question of this.#questions) question.settle(undefined);
  }

  #review(question: Question): void {
    const asker = soleAsker([...question.suspects]);
    // With as many questions as suspects, none of them will finish.
    if (asker || question.suspects.size <= this.#questions.size) question.settle(asker);
  }
}

function soleAsker(all: readonly Asker[]): Asker | undefined {
  if (all.some(({ run }) => run !== all[0]?.run)) return undefined;
  return all.findLast(({ link }) => link.request) ?? all.at(-1);
}
