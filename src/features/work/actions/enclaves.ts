import { z } from "zod";
import { type Call, defineAction } from "../../../kernel/action.ts";
import { idSchema, plainText } from "../../../kernel/actions/common.ts";
import { newId } from "../../../platform/ids.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import type { Enclave } from "../../../services/tasks/index.ts";
import type { Engine } from "../engine.ts";
import { own, ownerFilter } from "./common.ts";

const URN = "urn:enclave:";
const ACT = { group: "enclaves", effect: "act" } as const;
const ALWAYS_KEPT = z
  .boolean()
  .optional()
  .describe("Changes nothing: the files are always committed to the enclave's branch.");
const MAX_PER_AGENT = 50;

export function enclaveActions({ tasks: { enclaves } }: Engine) {
  const describe = (enclave: Enclave) => {
    const { id, status, did, agent, name, branch, scope, expiresAt } = enclave;
    const where = { worktreePath: enclaves.worktree(enclave).path, branch };
    return {
      id: URN + id,
      status,
      ...where,
      boundAgentDID: did,
      agent,
      name,
      scope,
      expiresAt: new Date(expiresAt).toISOString(),
    };
  };
  const mine = async (call: Call, id: string): Promise<Enclave> =>
    own(call, "enclave", await enclaves.find(id.replace(URN, "")));
  const listed = async (agent: string | undefined): Promise<Enclave[]> =>
    (await enclaves.list()).filter((enclave) => enclave.agent === (agent ?? enclave.agent));
  return [
    defineAction({
      ...ACT,
      name: "create_enclave",
      actionType: "CreateEnclave",
      description: "Make a git worktree, on a branch of its own, that is bound to you.",
      input: z.object({
        repository: plainText(2000).optional().describe("An allowed remote repository. By default the project's."),
        baseBranch: plainText(250).optional(),
        enclaveName: plainText(64).optional(),
        scope: z
          .array(plainText(500))
          .max(100)
          .optional()
          .describe("Such as file:docs/**. Changes outside it cannot be sealed."),
        ttlSeconds: z.int().positive().max(31_536_000).optional(),
      }),
      async run({ repository, baseBranch, enclaveName: name, scope, ttlSeconds }, call) {
        const { caller } = call;
        if ((await listed(caller.name)).length >= MAX_PER_AGENT) {
          throw new AmbitError("too_many_enclaves", `You have ${MAX_PER_AGENT} enclaves. Destroy one first.`, {
            status: 409,
          });
        }
        const source = await enclaves.locate(baseBranch, repository);
        const wanted = { ...source, id: newId(), agent: caller.name, did: caller.did, name, scope, ttlSeconds };
        const enclave = await call.commit((tx) => enclaves.open(tx, wanted));
        await enclaves.worktree(enclave).ensure(enclave.base);
        return { enclave: describe(enclave) };
      },
    }),
    defineAction({
      ...ACT,
      name: "seal_enclave",
      actionType: "SealEnclave",
      description: "Commit an enclave's files to its branch, and make them read-only.",
      input: z.object({ enclaveId: idSchema, preserveState: ALWAYS_KEPT, reason: z.string().max(2000).optional() }),
      run: async ({ enclaveId }, call) => ({ enclave: describe(await enclaves.seal(await mine(call, enclaveId))) }),
    }),
    defineAction({
      ...ACT,
      name: "destroy_enclave",
      actionType: "DestroyEnclave",
      description: "Remove an enclave's folder. Work that is not merged stays on its branch.",
      input: z.object({ enclaveId: idSchema, force: ALWAYS_KEPT, archiveFirst: ALWAYS_KEPT }),
      async run({ enclaveId }, call) {
        const enclave = await mine(call, enclaveId);
        return { destroyedEnclaveId: URN + enclave.id, keptOnBranch: await enclaves.destroy(enclave) };
      },
    }),
    defineAction({
      name: "list_enclaves",
      group: "enclaves",
      actionType: "Observe",
      effect: "read",
      description: "The enclaves that are not destroyed. An agent sees its own.",
      input: z.object({}),
      run: async (_, { caller }) => (await listed(ownerFilter(caller))).map(describe),
    }),
  ];
}
