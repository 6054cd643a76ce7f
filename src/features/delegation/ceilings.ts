/** Holds running work to its delegation's time and expected output, and says how it ended. */

import { Cancellation } from "../../platform/cancellation.ts";
import { sha256, unsuccessful } from "../../protocols/faw/documents.ts";
import type { Delegation, Ending } from "../../protocols/faw/schemas.ts";
import { millisOf, timestampAt } from "../../protocols/faw/time.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { RESULT, RESULT_TYPE, resultCheck } from "./expected.ts";

const LONGEST_TIMER_MS = 2 ** 31 - 1;

const LATE = new AmbitError("deadline_exceeded", "The work did not finish within its deadline and max_wall_seconds.");

export const INTERRUPTED = new AmbitError(
  "outcome_unknown",
  "The executor stopped after it admitted this attempt. The work may be partly done, and is not run again.",
);

export interface Finished {
  readonly ending: Ending;
  /** The text of the one artifact, if it succeeded. */
  readonly result?: string;
}

/** Thrown by work that was refused before it did anything. */
export class NotStarted extends AmbitError {}

/** The moment by which work that began at `began` must end. */
export function endOf({ deadline, budget }: Delegation["body"], began: number): number {
  const wall = (budget.max_wall_seconds ?? Number.POSITIVE_INFINITY) * 1000;
  return Math.min(millisOf(deadline), began + Math.min(wall, LONGEST_TIMER_MS));
}

interface Bounded {
  readonly body: Delegation["body"];
  readonly began: number;
  /** Where the receipt will say that the result is. */
  readonly location: string;
  readonly cancellation?: Cancellation;
  now(): number;
}

/** Never rejects, and ends on time even if `work` ignores its cancellation. */
export async function runBounded(
  { body, began, location, now, cancellation = new Cancellation() }: Bounded,
  work: (cancellation: Cancellation) => Promise<string>,
): Promise<Finished> {
  const end = endOf(body, began);
  const started_at = timestampAt(began);
  if (now() >= end) return { ending: { ...unsuccessful("timed_out", LATE), started_at } };
  const checked = async (): Promise<string> => {
    const check = await resultCheck(body.expected_output).catch(({ code, message }: AmbitError) => {
      throw new NotStarted(code, message);
    });
    const text = await work(cancellation);
    if (Buffer.byteLength(text) > (body.budget.max_output_bytes ?? Number.POSITIVE_INFINITY))
      throw new AmbitError("budget.exceeded", "The result is larger than max_output_bytes.");
    check(text);
    return text;
  };
  let timer: NodeJS.Timeout | undefined;
  const outcome = await new Promise<unknown>((resolve) => {
    timer = setTimeout(() => resolve(LATE), end - now());
    checked().then(resolve, (error: unknown) => resolve(error instanceof Error ? error : new Error()));
  });
  clearTimeout(timer);
  const usage = { wall_seconds: Math.max(0, now() - began) / 1000 };
  const ended = (status: Ending["status"], error: AmbitError): Finished => ({
    ending: { ...unsuccessful(status, error), started_at, usage },
  });
  if (outcome === LATE || now() >= end) {
    cancellation.cancel();
    return ended("timed_out", LATE);
  }
  if (outcome instanceof NotStarted) return { ending: unsuccessful("rejected", outcome) };
  if (outcome instanceof AmbitError) return ended("failed", outcome);
  if (typeof outcome !== "string") return ended("failed", new AmbitError("runner.error", "The work failed."));
  const size = Buffer.byteLength(outcome);
  const artifacts = [{ name: RESULT, media_type: RESULT_TYPE, digest: sha256(outcome), size, location }];
  return {
    ending: { status: "succeeded", started_at, artifacts, usage: { ...usage, output_bytes: size } },
    result: outcome,
  };
}
