import { z } from "zod";
import { defineAction } from "../../../kernel/action.ts";
import { idSchema, plainText } from "../../../kernel/actions/common.ts";
import type { Checkpoint } from "../checkpoints.ts";
import type { Engine } from "../engine.ts";
import { findWorkflow } from "../tables.ts";
import { describeWorkflow, own, ownerFilter, ownWorkflow } from "./common.ts";

const ALWAYS = z.boolean().optional().describe("Changes nothing: this is always done.");

function describe({
  id,
  contextGraphId,
  timestamp,
  label,
  agent,
  supersedes,
  contentHash,
  signer,
  signature,
}: Checkpoint) {
  return { id, contextGraphId, timestamp, label, agent, supersedes, contentHash, signer, signature };
}

export function checkpointActions(engine: Engine) {
  const { kernel, checkpoints, flow } = engine;
  return [
    defineAction({
      name: "create_checkpoint",
      group: "checkpoints",
      actionType: "Checkpoint",
      effect: "record",
      description: "Record where your work stands, signed and chained, so that it can be resumed.",
      input: z.object({
        contextId: plainText(200).min(1).describe("A workflow's id, or that of the context that you work in."),
        label: z.string().max(128).optional(),
        agentState: z.record(z.string(), z.unknown()).default({}),
        previousCheckpointId: idSchema.optional(),
        sign: ALWAYS,
      }),
      async run({ contextId, label, agentState, previousCheckpointId: supersedes }, call) {
        const { caller } = call;
        const workflow =
          (await findWorkflow(kernel.store.db, contextId)) && (await ownWorkflow(kernel, call, contextId));
        const affordances = kernel.gate.offeredTo(caller).map(({ name }) => name);
        const contextSnapshot = { id: contextId, agentDID: caller.did, agentType: caller.type.name, affordances };
        const wanted = {
          contextGraphId: contextId,
          agent: caller.name,
          label,
          contextSnapshot,
          agentState,
          supersedes,
          taint: caller.taint,
        };
        return call.commit(async (tx) => ({
          checkpoint: describe(await (workflow ? flow.checkpoint(tx, workflow, label) : checkpoints.add(tx, wanted))),
        }));
      },
    }),
    defineAction({
      name: "resume_checkpoint",
      group: "checkpoints",
      actionType: "Resume",
      effect: "record",
      description:
        "Verify a checkpoint and its chain, and get its state back. A person's call also restarts its workflow, if that has stopped.",
      input: z.object({
        checkpointId: idSchema,
        verifyIntegrity: ALWAYS,
        verifySignature: ALWAYS,
        mergeCurrentState: z
          .boolean()
          .default(false)
          .describe("Lay the latest checkpoint of the same context over it."),
      }),
      async run({ checkpointId, mergeCurrentState }, call) {
        const verified = async (found: Checkpoint | undefined): Promise<Checkpoint> => {
          const checkpoint = own(call, "checkpoint", found, found?.taint);
          await checkpoints.verify(checkpoint.id);
          return checkpoint;
        };
        const { agent, contextGraphId, contextSnapshot, agentState } = await verified(
          await checkpoints.find(checkpointId),
        );
        const latest = mergeCurrentState
          ? await verified((await checkpoints.latest(kernel.store.db, agent, contextGraphId))?.checkpoint)
          : undefined;
        const resumed = {
          checkpointId,
          resumedContext: contextSnapshot,
          resumedAgentState: { ...agentState, ...latest?.agentState },
        };
        return call.commit(async (tx) => {
          if (contextSnapshot.workflow !== contextGraphId) return { ...resumed, workflow: undefined };
          const workflow = await engine.change(tx, contextGraphId, (found) => {
            const stopped = found.status === "failed" || found.status === "cancelled";
            // An agent must not undo a person's kill switch.
            return stopped && call.caller.kind === "person" && flow.reopen(tx, found);
          });
          return { ...resumed, workflow: describeWorkflow(workflow) };
        });
      },
    }),
    defineAction({
      name: "list_checkpoints",
      group: "checkpoints",
      actionType: "Observe",
      effect: "read",
      description: "Checkpoints of work, newest first. An agent sees its own.",
      input: z.object({ contextId: plainText(200).optional(), limit: z.int().min(1).max(1000).default(50) }),
      async run({ contextId: subject, limit }, call) {
        const all = await checkpoints.list({ agent: ownerFilter(call.caller), subject }, limit);
        return all
          .filter(({ taint }) => call.caller.maySee(taint))
          .map((each) => describe(own(call, "checkpoint", each, each.taint)));
      },
    }),
  ];
}
