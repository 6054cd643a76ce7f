/** A stand-in for a model, for examples and rehearsals: it gives the replies that a file lists. */
import { z } from "zod";
import { UserDocument } from "../../kernel/config/document.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { Completion, Prompt } from "./messages.ts";

const reply = z.strictObject({
  text: z.string().default(""),
  json: z.unknown().optional().describe("A reply given as data, in place of `text`."),
  calls: z.array(z.strictObject({ name: z.string(), input: z.unknown().default({}) })).default([]),
});

export const scriptSchema = z.array(
  z.strictObject({
    when: z.string().default("").describe("Text that the system prompt or the latest user message must contain."),
    replies: z.array(reply).min(1).describe("One for each turn since that message. The last one repeats."),
  }),
);

/** The first rule that matches answers. The reply depends on the prompt alone, so it is the same after a restart. */
export function scriptedCompletion(file: string, text: string, { system = "", messages }: Prompt): Completion {
  const asked = messages.findLastIndex(({ role }) => role === "user");
  const question = messages[asked];
  const subject = `${system}\n${question?.role === "user" ? question.text : ""}`;
  const rule = new UserDocument(file, text).parse(scriptSchema).find(({ when }) => subject.includes(when));
  const turn = messages.slice(asked + 1).filter(({ role }) => role === "assistant").length;
  const given = rule?.replies[turn] ?? rule?.replies.at(-1);
  if (!given) throw new AmbitError("model_rejected", `The scripted model has no rule in ${file} for this prompt.`);
  const said = given.json === undefined ? given.text : JSON.stringify(given.json);
  const toolCalls = given.calls.map((call, at) => ({ id: `call_${messages.length}_${at}`, ...call }));
  const tokens = (value: unknown): number => Math.ceil(JSON.stringify(value).length / 4);
  return {
    message: { role: "assistant", text: said, toolCalls },
    finish: "done",
    usage: { input: tokens([system, messages]), output: tokens(given) },
  };
}
