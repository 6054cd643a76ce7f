import { z } from "zod";
import { AmbitError } from "../../../protocols/problem.ts";
import { findingsOf } from "../branches.ts";
import { getObject, LAB, lastEvent, listEvents } from "../journal.ts";
import type { Behaviour } from "../lab.ts";
import { seamProposer } from "../revisions.ts";
import { checkSeam, MAX_SEAM_CHARACTERS } from "../seams.ts";
import { COMMAND_NAMES } from "../steering.ts";

export const answer: Behaviour = async (shift) => {
  const { lab, db, order } = shift;
  const branch = await getObject(db, order.branch ?? "", "branch");
  const asOf = await lastEvent(db);
  const messages = await lab.messages(db, branch, { before: Number(order.subject) + 1, limit: 30 });
  const input = {
    branch: { title: branch.title, question: branch.intent, status: branch.status, directions: branch.directions },
    paused: lab.kernel.controls.stateOf([LAB]) !== undefined,
    findings: (await findingsOf(db, branch)).map(({ text, quote, url }) => ({ text, quote, url })),
    events: (await listEvents(db, { branch: branch.id, limit: 20 })).map(({ summary }) => summary),
    commands: COMMAND_NAMES,
    conversation: messages.map(({ role, text }) => ({ role, text })),
  };
  const { reply, model } = await shift.ask("answer", input, z.object({ reply: z.string().min(1).max(20_000) }));
  return (tx) => lab.say(tx, branch, "assistant", `${reply}\n\n(${model}, as of event ${asOf})`, { model });
};

const squeeze = (text: string): string => text.replace(/\s+/g, "");

export const seam: Behaviour = async (shift) => {
  const { lab, seams, order } = shift;
  const { subject: name = "", text: request = "", mission, branch } = order;
  const shape = z.object({ text: z.string().max(MAX_SEAM_CHARACTERS) });
  const { text: content, ...authorship } = await shift.ask("seam", { name, current: seams.text(name), request }, shape);
  for (const [, passage = ""] of request.matchAll(/(?<!END )VERBATIM:([\s\S]*?)(?:END VERBATIM|$)/g)) {
    if (!squeeze(content).includes(squeeze(passage)))
      throw new AmbitError("verbatim_lost", "The new text dropped a VERBATIM passage, so it was not proposed.");
  }
  checkSeam(lab.kernel.config, name, content);
  const proposeSeam = await seamProposer(lab);
  return (tx) => proposeSeam(tx, { ...authorship, name, content, mission, branch });
};
