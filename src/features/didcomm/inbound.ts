/** What the node does with each type of message, once it is verified. */
import { randomUUID } from "node:crypto";
import { z } from "zod";
import { parseInput } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { unwrap } from "../../kernel/gate/request.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { outbox } from "../../services/outbox/index.ts";
import { queue, RECEIVE } from "./actions.ts";
import { DIDCOMM, type Draft, type Received, TYPES } from "./terms.ts";

export const delegationBody = z.object({ document: z.string() });

type Answer = Pick<Draft, "type" | "body"> | undefined;

async function answerTo(kernel: Kernel, { peer, message }: Received, mayAnswer: boolean): Promise<Answer> {
  const { id, type, body } = message;
  const asPeer = async (action: string, input: unknown): Promise<unknown> => {
    const as = { credential: peer.credential };
    return unwrap(await kernel.gate.call({ as, action, input, via: DIDCOMM, holdSeconds: 0 })).result;
  };
  // Delegation has its own replay store, and a repeat must reach it: that is how a lost receipt is asked for again.
  const receiver = type === TYPES.delegation && kernel.use(outbox).receivers.get("faw");
  if (receiver) {
    const document = await receiver(Buffer.from(parseInput(delegationBody, body).document), mayAnswer);
    return document === undefined ? undefined : { type, body: { document } };
  }
  if (!Object.values<string>(TYPES).includes(type)) {
    throw new AmbitError("didcomm_unsupported", `This node takes these types: ${Object.values(TYPES).join(", ")}`);
  }
  const { first } = (await asPeer(RECEIVE, { id, type, body })) as { first: boolean };
  if (!first) return undefined;
  if (type === TYPES.federation) await asPeer("receive_notification", { notification: body.activity });
  return type === TYPES.ping && body.response_requested !== false ? { type: TYPES.pingResponse, body: {} } : undefined;
}

/** Gives the answer if the sender waits for it on the same connection. Otherwise that goes through the outbox. */
export async function handle(kernel: Kernel, received: Received): Promise<Draft | undefined> {
  const { id: thid, return_route } = received.message;
  const waits = return_route === "all" || return_route === "thread";
  const answer = await answerTo(kernel, received, waits);
  if (answer && waits) return { ...answer, thid, id: randomUUID() };
  if (answer) await kernel.commit((tx) => queue(kernel, tx, received.peer, { ...answer, thid }));
  return undefined;
}
