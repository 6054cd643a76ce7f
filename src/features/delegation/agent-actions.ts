/** What agents and peers call. */
import { dirname } from "node:path";
import { z } from "zod";
import { type Action, type Call, defineAction, type Signatures } from "../../kernel/action.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { Taint } from "../../kernel/labels.ts";
import { capabilitySchema, digestSchema, refsSchema, SCHEMAS, uuidSchema } from "../../protocols/faw/schemas.ts";
import { effectsOf } from "../../protocols/faw/verify.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { peerName } from "../../services/peers/index.ts";
import { HASH_FILE, hashFile } from "./hash-file.ts";
import type { Issuer } from "./issuer.ts";
import { actionOf, DELEGATE, EFFECTS, type Mandate, mandateOf } from "./mandate.ts";
import type { Wish } from "./order.ts";
import { costOf, type DelegationOutcome, outcomeOf, receiptOf, reservationFor } from "./outcome.ts";
import type { Shared } from "./shared.ts";
import { findIssued, findReceived, type Issued, receivedId } from "./tables.ts";

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof agentActions> {}
}

const SENDS = { actionType: "Delegate", effect: "act", egress: true } as const;
const READS = { group: "delegation", actionType: "Observe", effect: "read" } as const;
const BODY = SCHEMAS["faw-delegation"].shape.body.shape;
const waitSeconds = z.number().min(0).max(3600).default(45).describe("After this long the status is pending.");

async function delegate(
  shared: Shared,
  issuer: Issuer,
  wish: Wish,
  waitMs: number,
  call: Call,
): Promise<DelegationOutcome> {
  // What was never sent costs nothing.
  call.settle({ tokens: 0, usd: 0 });
  const stored = await issuer.issue(wish, call);
  call.settle(reservationFor(wish.budget));
  // A halt that came while the attempt was being stored did not see it.
  if (call.cancellation.cancelled) await issuer.haltOrphans();
  const latest = await issuer.settled(stored.attempt_id, waitMs, call.cancellation, stored);
  const outcome = await outcomeOf(shared, latest ?? stored, call);
  call.settle(costOf(outcome, wish.budget));
  return outcome;
}

/** An agent sees what any of its runs issued, if it may read what that run had read. A peer sees its one run's. */
async function ownAttempt({ kernel }: Shared, id: string, caller: Caller): Promise<Issued> {
  const [row] = await findIssued(kernel.store.db, { id });
  const isOwn = caller.kind === "agent" && row?.parent === null ? row.agent === caller.name : row?.run === caller.run;
  if (row && (caller.kind === "person" || (isOwn && caller.maySee(JSON.parse(row.taint) as Taint)))) return row;
  throw new AmbitError("not_found", "You issued no such delegation.");
}

export const agentActions = (shared: Shared, issuer: Issuer) => [
  defineAction({
    ...SENDS,
    name: DELEGATE,
    group: "delegation",
    description:
      "Give bounded work to a peer node, and get its result with a signed receipt. Each call is a new attempt.",
    input: z.object({
      peer: peerName,
      capability: capabilitySchema,
      input: z.record(z.string(), z.unknown()).default({}),
      refs: refsSchema.optional().describe("Files on the peer, in place of input."),
      effects: z.array(z.enum(EFFECTS)).default([]).describe("What the work may do beyond reading."),
      actions: z.array(capabilitySchema).max(100).default([]).describe("Other capabilities that the work may use."),
      budget: BODY.budget.omit({ max_wall_seconds: true }).default({}),
      outputSchema: z.record(z.string(), z.unknown()).optional().describe("A JSON Schema that the result must fit."),
      timeoutSeconds: z.number().positive().max(2_000_000).default(600),
      taskId: uuidSchema.optional().describe("To try an earlier task again."),
      waitSeconds,
    }),
    cost: ({ budget }) => reservationFor(budget),
    failed: ({ status }: DelegationOutcome) => status !== "succeeded" && status !== "pending",
    run({ input: data, refs, waitSeconds, ...wish }, call) {
      const input = refs
        ? ({ kind: "refs", refs, ...(Object.keys(data).length > 0 && { data }) } as const)
        : ({ kind: "inline", data } as const);
      return delegate(shared, issuer, { ...wish, input }, waitSeconds * 1000, call);
    },
  }),
  defineAction({
    ...READS,
    name: "await_delegation",
    description: "Wait for a pending delegation, and get its result.",
    input: z.object({ attemptId: uuidSchema, waitSeconds }),
    async run({ attemptId, waitSeconds }, call) {
      const row = await ownAttempt(shared, attemptId, call.caller);
      return outcomeOf(shared, (await issuer.settled(attemptId, waitSeconds * 1000, call.cancellation)) ?? row, call);
    },
  }),
  defineAction({
    name: "halt_delegation",
    group: "delegation",
    actionType: "Delegate",
    effect: "record",
    whilePaused: true,
    description: "Stop a pending delegation. Only an Ambit peer can be told; another runs to its deadline.",
    input: z.object({ attemptId: uuidSchema }),
    async run({ attemptId }, call) {
      await ownAttempt(shared, attemptId, call.caller);
      return call.commit((tx) => issuer.halt(tx, attemptId).then(() => ({ attemptId })));
    },
  }),
  defineAction({
    ...READS,
    name: "list_capabilities",
    description: "The peers that take delegations, and the capabilities that each publishes.",
    input: z.object({}),
    run: () =>
      shared.pins
        .all()
        .filter(({ peer }) => shared.peers.isActive(peer))
        .map(({ peer, chain }) => ({ peer: peer.name, capabilities: chain.head.body.capabilities })),
  }),
  defineAction({
    ...READS,
    name: "fetch_artifact",
    group: "peers",
    unlisted: true,
    description: "The text of an artifact, for the node that issued its delegation.",
    offeredTo: (caller) => caller.kind === "peer",
    input: z.object({ attemptId: uuidSchema, digest: digestSchema }),
    keepResult: () => undefined,
    async run({ attemptId, digest }, { caller }) {
      const peer = (await mandateOf(shared.kernel.store.db, caller)) ? undefined : shared.peers.of(caller);
      const issuerId = shared.pins.all().find((pin) => pin.peer.name === peer?.name)?.nodeId;
      const [row] = issuerId ? await findReceived(shared.kernel.store.db, { id: receivedId(issuerId, attemptId) }) : [];
      if (row?.result && row.peer === peer?.name && receiptOf(row)?.artifacts[0]?.digest === digest)
        return { text: row.result };
      throw new AmbitError("not_found", "No delegation of yours has that artifact.");
    },
  }),
];

/** The actions behind `hash_file` and forwarded capabilities. They run only under a delegation. */
export function capabilityActions(shared: Shared, issuer: Issuer): Action[] {
  const { kernel, settings } = shared;
  const common = { group: "capabilities", unlisted: true } as const;
  const mandateFor = async ({ caller }: Call): Promise<Mandate> => {
    const mandate = await mandateOf(kernel.store.db, caller);
    if (!mandate) throw new AmbitError("forbidden", "This runs only as a delegated capability.");
    return mandate;
  };
  const hashing = (roots: readonly string[]): Action =>
    defineAction({
      ...READS,
      ...common,
      name: HASH_FILE,
      description: "Confirm the digest of a file that the delegation names.",
      input: z.object({ refs: refsSchema }),
      async run(_, call) {
        const [{ body }, { chain }] = [await mandateFor(call), await shared.identity.get()];
        return hashFile(body, chain.nodeId, { base: dirname(kernel.configFile), roots }, call.cancellation.signal);
      },
    });
  const forwarding = (name: string, peer: string, capability: string): Action =>
    defineAction({
      ...SENDS,
      ...common,
      name,
      description: `Hand the work on to ${capability} at ${peer}.`,
      input: z.object({ input: BODY.input, budget: BODY.budget }),
      cost: ({ budget }) => reservationFor(budget),
      async run({ input, budget }, call) {
        const { body, endsAt } = await mandateFor(call);
        const { actions } = body.authority;
        const left = Math.max(endsAt - kernel.now(), 1);
        const wish = {
          peer,
          capability,
          input,
          budget,
          actions,
          effects: effectsOf(body),
          timeoutSeconds: left / 1000,
        };
        const outcome = await delegate(shared, issuer, wish, left, call);
        if (outcome.status === "succeeded" && !outcome.problem)
          return outcome.result ?? { artifacts: outcome.artifacts };
        // Nobody will be waiting for it.
        await call.commit((tx) => issuer.halt(tx, outcome.attemptId));
        const { code = "runner.error", message = outcome.problem ?? "No receipt came." } = outcome.failure ?? {};
        throw new AmbitError(code, `The next hop did not succeed. ${message}`);
      },
    });
  return Object.entries(settings.capabilities).flatMap(([name, how]) => {
    if (how.forward) return forwarding(actionOf(name, how), how.forward, name);
    return how.folders ? hashing(how.folders) : [];
  });
}
