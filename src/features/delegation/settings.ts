import { z } from "zod";
import { defineSettings, stringList } from "../../kernel/config/settings.ts";
import { MAX_HOPS } from "../../protocols/faw/parcel.ts";
import { capabilitySchema } from "../../protocols/faw/schemas.ts";
import { peerName } from "../../services/peers/index.ts";
import { HASH_FILE } from "./hash-file.ts";
import { relayAddress, repoName } from "./transports/addresses.ts";

const capability = z
  .strictObject({
    action: z.string().min(1).optional().describe("The action that does the work. It gets the delegation's input."),
    with: z.record(z.string(), z.json()).default({}).describe("Arguments that the issuer cannot change."),
    uses: stringList.describe("Patterns of other actions that the work may call."),
    workflow: z
      .record(z.string(), z.json())
      .optional()
      .describe("The input of start_workflow. The issuer may add a goal."),
    forward: peerName.optional().describe("Hand the work on to the capability of the same name at this peer."),
    folders: z.array(z.string().min(1)).min(1).optional().describe("For hash_file: the folders that it may read."),
  })
  .refine(
    ({ action, workflow, forward, folders }) => [action, workflow, forward, folders].filter(Boolean).length === 1,
    "Give one of action, workflow, forward and folders",
  );

export const delegationSettings = defineSettings(
  {
    delegation: z
      .strictObject({
        capabilities: z.record(capabilitySchema.max(100), capability).default({}),
        maxHops: z.int().min(1).max(MAX_HOPS).default(4).describe("The most delegations in a row."),
        maxWallSeconds: z.int().positive().max(2_000_000).default(86_400),
        maxRunning: z.int().positive().default(256).describe("For one peer in one process. More wait their turn."),
        resendSeconds: z.number().min(0.1).default(30).describe("The first wait for a receipt. It then doubles."),
        graceSeconds: z.number().min(0).default(60).describe("How long after a deadline a receipt is still awaited."),
        rejectStale: z.boolean().default(false).describe("Also refuse a stale pin that only the operator can renew."),
        keepDays: z.number().min(1).default(365).describe("How long documents and results are kept after they expire."),
        filesystem: z.strictObject({ root: z.string().min(1) }).optional(),
        nadi: z
          .strictObject({
            repo: repoName,
            address: relayAddress,
            token: z.string().min(1),
            apiUrl: z.url({ protocol: /^https?$/ }).optional(),
            pollSeconds: z.number().min(0.1).default(15),
          })
          .optional(),
      })
      .prefault({}),
  },
  {
    validate({ delegation }, validation) {
      for (const [name, { folders }] of Object.entries(delegation.capabilities)) {
        if (!folders || name === HASH_FILE) continue;
        validation.problem(["delegation", "capabilities", name, "folders"], `Only ${HASH_FILE} takes folders.`);
      }
    },
  },
);

export type DelegationSettings = z.output<typeof delegationSettings.schema>["delegation"];
export type Capability = z.output<typeof capability>;
