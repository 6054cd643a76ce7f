import { z } from "zod";
import { parseExactly } from "../../platform/exact-json.ts";
import { leafHash, proveConsistency, proveInclusion } from "../../protocols/merkle.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { defineAction } from "../action.ts";
import type { Kernel } from "../feature.ts";
import { OUTCOMES } from "../log/entry.ts";
import { idSchema, OPERATOR_READ, plainText } from "./common.ts";

const index = z.int().min(0);
const parsed = (json: string | undefined): unknown => json && parseExactly(json);

export const auditActions = ({ log, checkpoints }: Kernel) => [
  defineAction({
    ...OPERATOR_READ,
    name: "list_log",
    description: "Log entries, newest first; with `after`, oldest first.",
    input: z.object({
      agent: plainText(300).optional(),
      action: plainText(300).optional(),
      outcome: z.enum(OUTCOMES).optional(),
      endedOnly: z.boolean().optional().describe("Leave out `started` entries."),
      after: z.int().min(-1).optional(),
      before: index.optional(),
      offset: index.optional(),
      limit: z.int().min(1).max(5000).default(100),
    }),
    run: (filter) => log.list(filter),
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "get_trace",
    description: "All entries of one call, with its input and result while they are kept.",
    input: z.object({ id: idSchema }),
    async run({ id }) {
      const entries = await log.ofCall(id);
      if (entries.length === 0) throw new AmbitError("not_found", `The log has no call ${id}.`);
      const kept = [...(await log.payloads(entries.map((entry) => entry.index))).values()];
      return {
        entries,
        input: parsed(kept.find((each) => each.input)?.input),
        result: parsed(kept.find((each) => each.result)?.result),
      };
    },
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "log_checkpoint",
    description: "A signed checkpoint of the log as it is now.",
    input: z.object({}),
    run: () => checkpoints.sign(),
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "prove_inclusion",
    description: "An RFC 9162 proof that an entry is in the log, with the checkpoint that it leads to. Hashes are hex.",
    input: z.object({ index }),
    async run({ index }) {
      const checkpoint = await checkpoints.sign();
      if (index >= checkpoint.size) throw new AmbitError("not_found", `The log has ${checkpoint.size} entries.`);
      const { body: leaf } = await log.db
        .selectFrom("log")
        .select("body")
        .where("idx", "=", index)
        .executeTakeFirstOrThrow();
      return {
        index,
        leaf,
        leafHash: leafHash(leaf),
        proof: await proveInclusion(log.subtrees, index, checkpoint.size),
        checkpoint,
      };
    },
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "prove_consistency",
    description: "An RFC 9162 proof that the log extends its first `from` entries. Hashes are hex.",
    input: z.object({ from: z.int().min(1) }),
    async run({ from }) {
      const checkpoint = await checkpoints.sign();
      if (from > checkpoint.size) throw new AmbitError("not_found", `The log has ${checkpoint.size} entries.`);
      return { from, proof: await proveConsistency(log.subtrees, from, checkpoint.size), checkpoint };
    },
  }),
];
