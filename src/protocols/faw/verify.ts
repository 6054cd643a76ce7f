/** FAW's ordered verifier. It is pure: the clock, the pinned chain and what the stores hold are all arguments. */
import type { KeyObject } from "node:crypto";
import { z } from "zod";
import { Chain } from "./chain.ts";
import { isSignatureOf, readDocument, type Signed } from "./documents.ts";
import { attempt, FawRefusal } from "./refusal.ts";
import type { Delegation, DocumentOf, Kind, Receipt } from "./schemas.ts";
import { nanosOf, SECOND } from "./time.ts";

export const policySchema = z.object({
  clock_skew_seconds: z.number().min(0).default(60),
  reject_stale: z.boolean().default(false),
  can_enforce_tokens: z.boolean().default(true),
  can_enforce_cost: z.boolean().default(false),
  allowed_external_effects: z.array(z.string()).nullable().default(["none"]),
  allowed_actions: z.array(z.string()).nullable().default(null),
  capability_targets: z.record(z.string(), z.string()).default({}),
  max_wall_seconds_cap: z.number().nullable().default(null),
  max_output_bytes_cap: z.number().nullable().default(null),
});

export type Policy = z.output<typeof policySchema>;
export const DEFAULT_POLICY: Policy = policySchema.parse({});

export interface PendingRecord {
  readonly delegation_digest: string;
  readonly target_node_id: string;
  readonly state: string;
}

export interface ReplayRecord {
  readonly delegation_digest: string;
  readonly state: string;
  readonly receipt: Receipt | null;
}

export interface Verification {
  readonly kind: Kind;
  /** The signer's pinned chain. Give a `Chain` to have it checked once for many documents. */
  readonly trust: Chain | readonly unknown[];
  /** Nanoseconds since 1970, as is `pinnedAt`. */
  readonly now: bigint;
  readonly pinnedAt: bigint;
  readonly localNodeId?: string;
  readonly policy?: Policy;
  /** Lets the body name an issuer other than the signer, as case P04 of the suite does. Never admit on such a verdict. */
  readonly conformanceOnly?: true;
  pending?(taskId: string, attemptId: string): PendingRecord | undefined;
  replay?(issuerNodeId: string, attemptId: string): ReplayRecord | undefined;
}

/** `ok` is not leave to run or to close: that takes the store's own atomic write, which is the caller's to make. */
export interface Verdict {
  ok: boolean;
  step?: number;
  reason?: string;
  reason_code?: string;
  freshness?: "fresh" | "stale";
  head_sequence?: number;
  head_digest?: string;
  resolved_kid?: string;
  delegation_digest?: string;
  replay_state?: string;
  terminal_receipt?: Receipt;
  deduplicated: boolean;
}

const skewOf = (policy: Policy): bigint => BigInt(Math.round(policy.clock_skew_seconds * 1e9));
const untimely = (message: string): FawRefusal => new FawRefusal(4, "temporal.invalid", message);

export function checkAudience({ body }: Delegation, localNodeId: string | undefined, policy: Policy): void {
  const target = body.target_node_id ?? policy.capability_targets[body.capability_target?.capability ?? ""];
  if (localNodeId === undefined || target !== localNodeId) {
    throw new FawRefusal(3, "audience.mismatch", "The delegation is for another node.");
  }
}

function checkWindow({ issued_at, body }: Delegation, now: bigint, policy: Policy): void {
  const [expires, deadline] = [nanosOf(body.expires_at), nanosOf(body.deadline)];
  if (nanosOf(issued_at) >= expires || expires > deadline || deadline > nanosOf(body.authority.expiry)) {
    throw untimely("The times must run issued_at < expires_at <= deadline <= authority.expiry.");
  }
  if (now > expires + skewOf(policy)) throw untimely(`The delegation expired at ${body.expires_at}.`);
}

function checkNotPostdated({ issued_at }: Delegation, now: bigint, policy: Policy): void {
  if (nanosOf(issued_at) > now + skewOf(policy)) throw untimely(`The delegation is dated ${issued_at}, in the future.`);
}

export function checkReceiptForm({ issuer, body }: Receipt): void {
  if (body.started_at && nanosOf(body.started_at) > nanosOf(body.finished_at)) {
    throw untimely("The receipt finishes before it starts.");
  }
  if (body.executor_node_id !== issuer.node_id) {
    throw new FawRefusal(4, "receipt.wrong_issuer", "The receipt was not signed by the executor that it names.");
  }
}

function checkSignature({ document, signingInput }: Signed<DocumentOf<Kind>>, key: KeyObject): void {
  if (!isSignatureOf(signingInput, document.signature.value, key)) {
    throw new FawRefusal(7, "signature.invalid", "The signature does not match the document.");
  }
}

/** The replay key comes from the body, so a signer that could name another issuer could have one attempt run twice. */
function checkSpeaksForItself({ issuer, body }: DocumentOf<Kind>): void {
  const named =
    "issuer_node_id" in body ? body.issuer_node_id : "node_id" in body ? body.node_id : body.executor_node_id;
  if (named !== issuer.node_id) throw new FawRefusal(7, "binding.mismatch", "The body names a node that did not sign.");
}

/** Steps 5 and 7: the document is from the chain's node, and speaks for no other. */
export function authenticate(signed: Signed<DocumentOf<Kind>>, chain: Chain): void {
  checkSignature(signed, chain.keyFor(signed));
  checkSpeaksForItself(signed.document);
}

/** Step 8. */
export function checkBinding({ body }: Receipt, record: PendingRecord | undefined): void {
  if (!record) throw new FawRefusal(8, "receipt.no_pending_delegation", "No such attempt was issued here.");
  if (record.state !== "outstanding") throw new FawRefusal(8, "receipt.already_terminal", "The attempt has ended.");
  if (record.delegation_digest !== body.delegation_digest) {
    throw new FawRefusal(8, "binding.mismatch", "The receipt is for another delegation.");
  }
  if (record.target_node_id !== body.executor_node_id) {
    throw new FawRefusal(8, "receipt.wrong_executor", "The delegation was given to another node.");
  }
}

/** Step 9. */
export function checkSameAttempt(digest: string, recorded: string): void {
  if (digest !== recorded) {
    throw new FawRefusal(9, "replay.digest_conflict", "Another delegation has already used this attempt id.");
  }
}

export const effectsOf = ({ authority }: Delegation["body"]): string[] =>
  authority.external_effect_scope?.allowed_effects ?? [];

/** Step 10. */
function checkAuthority({ body }: Delegation, policy: Policy): void {
  const { actions } = body.authority;
  const denied = actions.includes(body.capability)
    ? actions.find((action) => policy.allowed_actions?.includes(action) === false)
    : body.capability;
  if (denied) throw new FawRefusal(10, "authority.action_denied", `The action ${denied.slice(0, 200)} is not allowed.`);
  const effect = effectsOf(body).find((each) => policy.allowed_external_effects?.includes(each) === false);
  if (effect) throw new FawRefusal(10, "authority.external_effect_denied", `The effect ${effect} is not allowed.`);
  const { budget } = body;
  const over = (wanted: number | undefined, cap: number | null): boolean => cap !== null && (wanted ?? 0) > cap;
  const fault =
    (Object.keys(budget).length === 0 && "The budget sets no ceiling.") ||
    (over(budget.max_wall_seconds, policy.max_wall_seconds_cap) &&
      `max_wall_seconds may be at most ${policy.max_wall_seconds_cap}.`) ||
    (over(budget.max_output_bytes, policy.max_output_bytes_cap) &&
      `max_output_bytes may be at most ${policy.max_output_bytes_cap}.`) ||
    (budget.max_tokens !== undefined && !policy.can_enforce_tokens && "max_tokens cannot be enforced here.") ||
    (budget.max_cost_usd !== undefined && !policy.can_enforce_cost && "max_cost_usd cannot be enforced here.");
  if (fault) throw new FawRefusal(10, "budget.unenforceable", fault);
}

/** For an executor that has authenticated the delegation first, so that it can answer a refusal with a receipt. */
export function checkAdmissible(delegation: Delegation, now: bigint, policy: Policy): void {
  checkWindow(delegation, now, policy);
  checkNotPostdated(delegation, now, policy);
  checkAuthority(delegation, policy);
}

export function isStale(chain: Chain, pinnedAt: bigint, now: bigint): boolean {
  return pinnedAt + BigInt(chain.head.body.manifest_freshness_window_seconds) * SECOND < now;
}

export function checkFresh(chain: Chain, pinnedAt: bigint, now: bigint): void {
  if (isStale(chain, pinnedAt, now)) throw new FawRefusal(6, "trust.stale", "The pinned chain is stale. Pin it again.");
}

function runSteps(bytes: Buffer, given: Verification, verdict: Verdict): void {
  const { now, pinnedAt, policy = DEFAULT_POLICY } = given;
  const signed = readDocument(bytes, given.kind);
  const { document } = signed;
  if (document.kind === "faw-delegation") {
    verdict.delegation_digest = signed.digest;
    checkAudience(document, given.localNodeId, policy);
    checkWindow(document, now, policy);
  } else if (document.kind === "faw-receipt") checkReceiptForm(document);

  const chain = given.trust instanceof Chain ? given.trust : new Chain(given.trust);
  const key = chain.keyFor(signed);
  verdict.head_sequence = chain.manifests.length;
  verdict.head_digest = chain.headDigest;
  verdict.resolved_kid = document.issuer.kid;
  verdict.freshness = isStale(chain, pinnedAt, now) ? "stale" : "fresh";
  if (policy.reject_stale) checkFresh(chain, pinnedAt, now);
  checkSignature(signed, key);
  if (!given.conformanceOnly) checkSpeaksForItself(document);

  if (document.kind === "faw-receipt") {
    if (!given.pending) throw new FawRefusal(8, "receipt.no_pending_store", "A receipt needs a pending store.");
    verdict.delegation_digest = document.body.delegation_digest;
    checkBinding(document, given.pending(document.body.task_id, document.body.attempt_id));
  } else if (document.kind === "faw-delegation") {
    // The reference lacks this check. It comes late, so that whatever the reference refuses keeps its code.
    checkNotPostdated(document, now, policy);
    const seen = given.replay?.(document.body.issuer_node_id, document.body.attempt_id);
    if (seen) {
      checkSameAttempt(signed.digest, seen.delegation_digest);
      [verdict.deduplicated, verdict.replay_state] = [true, seen.state];
      verdict.terminal_receipt = seen.receipt ?? undefined;
    } else checkAuthority(document, policy);
  }
}

/** Steps 1 to 10. Whatever the bytes are, the answer is a verdict and never an exception. */
export function verifyDocument(bytes: Buffer, verification: Verification): Verdict {
  const verdict: Verdict = { ok: true, deduplicated: false };
  const refusal = attempt(() => runSteps(bytes, verification, verdict));
  return refusal
    ? { ...verdict, ok: false, step: refusal.step, reason_code: refusal.code, reason: refusal.message }
    : verdict;
}
