import type { Action } from "../../kernel/action.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import type { Message, Models } from "../../services/models/index.ts";
import { Hopeless, type Run, type RunnerKind } from "../../services/tasks/index.ts";
import { workTools } from "./work-tools.ts";

const SYSTEM =
  "You carry out one task, alone, with the tools given. Nobody can answer a question. " +
  "When it is done, reply without calling a tool, and say what you did.";

const MAX_TURNS = 200;
/** Another attempt would meet the same. */
const LASTING = new Set(["no_model", "missing_secret", "model_key_refused", "model_refused", "too_many_turns"]);

export function hopelessIfLasting(error: unknown): unknown {
  return error instanceof AmbitError && LASTING.has(error.code) ? new Hopeless(error.code, error.message) : error;
}

/** The briefing, and the form that the answer must have if the task gives one. */
export function instructionsOf({ briefing, task }: Run): string {
  const { schema } = task.spec;
  return schema
    ? `${briefing}\n\nAnswer with JSON alone, matching this JSON Schema:\n${JSON.stringify(schema)}`
    : briefing;
}

export const toolLine = (name: string, input: unknown): string =>
  `> ${name} ${clip(JSON.stringify(input) ?? "", 500)}\n`;

function transcriptOf(message: Message): string {
  if (message.role === "tool")
    return message.results.map(({ failed, text }) => (failed ? `! ${clip(text, 500)}\n` : "")).join("");
  const calls = message.role === "assistant" ? (message.toolCalls ?? []) : [];
  return (message.text && "\n") + calls.map(({ name, input }) => toolLine(name, input)).join("");
}

/** The built-in agent loop as a runner, and the actions that only its runs are offered. */
export function agentRunner(models: Models): { kind: RunnerKind; actions: readonly Action[] } {
  const runs = new Map<string, Run>();
  const actions = workTools(runs);
  const perform = async (run: Run, credential: string): Promise<string> => {
    const model = models.require(run.settings.model);
    if (model.provider === "scripted") run.write("[Scripted model: these replies come from a file.]\n");
    const { text } = await models.runAgent({
      as: { credential },
      via: "job",
      parent: run.trace,
      cancellation: run.cancellation,
      model: model.name,
      system: SYSTEM,
      messages: [{ role: "user", text: instructionsOf(run) }],
      unlisted: actions.map(({ name }) => name),
      maxTurns: MAX_TURNS,
      onText: (piece) => run.write(piece),
      onMessage: (message) => run.write(transcriptOf(message)),
      onRetry: ({ message }) => run.write(`\n[${message} Trying again.]\n`),
      onHeld: (id, { name }) => run.write(`[${name} waits for a person: ambit approve ${id}]\n`),
    });
    return text;
  };
  const kind: RunnerKind = {
    name: "agent",
    standalone: true,
    resumes: true,
    usesModels: true,
    async run(run) {
      const { id } = await run.credential();
      runs.set(id, run);
      try {
        return await perform(run, id);
      } catch (error) {
        throw hopelessIfLasting(error);
      } finally {
        runs.delete(id);
      }
    },
  };
  return { kind, actions };
}
