/** A delegation's `expected_output`. Ambit's work gives one JSON artifact, so anything else is refused first. */
import { runInNewContext } from "node:vm";
import { FawRefusal } from "../../protocols/faw/refusal.ts";
import type { Delegation, Receipt } from "../../protocols/faw/schemas.ts";
import { AmbitError } from "../../protocols/problem.ts";

type Expected = Delegation["body"]["expected_output"];

export const [RESULT, RESULT_TYPE] = ["result.json", "application/json"];
const SCHEMA_WITHIN_MS = 1000;

const unproducible = (message: string): FawRefusal => new FawRefusal(10, "output.unproducible", message);
const mismatch = (message: string): AmbitError => new AmbitError("output.mismatch", message);

/** `mayChange` is whether the work can change anything at all. */
export function checkProducible(expected: Expected, mayChange: boolean): void {
  if (expected.media_type !== RESULT_TYPE) throw unproducible(`This node's results are ${RESULT_TYPE}.`);
  if (expected.required_artifacts?.some((name) => name !== RESULT))
    throw unproducible(`This node's one artifact is ${RESULT}.`);
  if (expected.expects_repository_mutation && !mayChange) throw unproducible("This capability changes nothing.");
}

export function checkListed({ required_artifacts = [], media_type }: Expected, { artifacts }: Receipt["body"]): void {
  const missing = required_artifacts.find(
    (name) => !artifacts.some((each) => each.name === name && each.media_type === media_type),
  );
  if (missing) throw mismatch(`The receipt does not list ${missing} as ${media_type}.`);
}

/**
 * A schema from outside can hold a pattern that never ends, or refer to itself for ever. Gives nothing then.
 * The time-out goes by the wall clock, so it stands only once the process has had the CPU for half of that time.
 */
function bounded<T>(run: () => T): T | undefined {
  const before = process.cpuUsage();
  for (;;) {
    try {
      return runInNewContext("run()", { run }, { timeout: SCHEMA_WITHIN_MS }) as T;
    } catch (error) {
      const { user, system } = process.cpuUsage(before);
      const timedOut = (error as NodeJS.ErrnoException).code === "ERR_SCRIPT_EXECUTION_TIMEOUT";
      if (!timedOut || (user + system) / 1000 >= SCHEMA_WITHIN_MS / 2) return undefined;
    }
  }
}

/** Gives a check of a result's text, which throws `output.mismatch`. The schema itself may be `output.unproducible`. */
export async function resultCheck({ schema }: Pick<Expected, "schema">): Promise<(text: string) => void> {
  if (!schema || Object.keys(schema).every((keyword) => keyword === "$comment")) return () => {};
  const { compileSchema } = await import("../../protocols/json-schema.ts");
  const validate = bounded(() => compileSchema(schema));
  if (!validate) throw unproducible("The output schema is not a JSON Schema that can be used on its own.");
  return (text) => {
    const fits = bounded(() => validate(JSON.parse(text)));
    if (fits === undefined) throw mismatch("The result could not be checked against the output schema.");
    // The path in the result is left out, since the result is withheld.
    if (!fits) throw mismatch(`The result breaks the output schema at ${validate.errors?.[0]?.schemaPath}.`);
  };
}
