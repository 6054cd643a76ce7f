/** Work that is handed on: each hop may only narrow what it was given, and the receipts form a chain. */
import { Chain } from "./chain.ts";
import { readDocument, type Signed } from "./documents.ts";
import { contextOfDelegation, contextOfReceipt, MAX_HOPS } from "./parcel.ts";
import { FawRefusal } from "./refusal.ts";
import type { Delegation, Receipt } from "./schemas.ts";
import { nanosOf } from "./time.ts";
import { authenticate, checkBinding, checkReceiptForm, effectsOf } from "./verify.ts";

type Body = Delegation["body"];

/** A scope that is absent sets no bound. Within one that is present, a list that is absent allows nothing. */
function scopeWithin<Scope extends Record<string, readonly unknown[] | undefined>>(
  inner?: Scope,
  outer?: Scope,
): boolean {
  if (!outer || !inner) return !outer;
  return Object.entries(inner).every(([name, items = []]) => items.every((item) => outer[name]?.includes(item)));
}

/** Throws `authority.widened` unless `child` asks for no more than `parent` was given. */
export function checkNarrows(child: Body, parent: Body): void {
  const ceiling = (Object.keys(parent.budget) as (keyof Body["budget"])[]).find(
    (name) => Number(child.budget[name] ?? Number.POSITIVE_INFINITY) > Number(parent.budget[name]),
  );
  const wider =
    child.authority.actions.find((action) => !parent.authority.actions.includes(action)) ??
    effectsOf(child).find((effect) => effect !== "none" && !effectsOf(parent).includes(effect)) ??
    ceiling ??
    ((nanosOf(child.deadline) > nanosOf(parent.deadline) && "deadline") ||
      (nanosOf(child.authority.expiry) > nanosOf(parent.authority.expiry) && "expiry") ||
      (!scopeWithin(child.authority.filesystem_scope, parent.authority.filesystem_scope) && "filesystem_scope") ||
      (!scopeWithin(child.authority.network_scope, parent.authority.network_scope) && "network_scope"));
  if (wider) {
    throw new FawRefusal(10, "authority.widened", `This goes beyond the delegation that it is part of: ${wider}.`);
  }
}

/** One delegation and its receipt, with the chain of each signer. */
export interface Exchange {
  readonly delegation: Signed<Delegation>;
  readonly receipt: Signed<Receipt>;
  readonly issuer: Chain;
  readonly executor: Chain;
  readonly attachments: readonly string[];
}

export interface VerifiedHop {
  readonly issuer: string;
  readonly executor: string;
  /** The kids that signed the delegation and the receipt. */
  readonly issuerKey: string;
  readonly executorKey: string;
  readonly capability: string;
  readonly status: Receipt["body"]["status"];
  readonly delegationDigest: string;
  readonly receiptDigest: string;
}

/** Checks both signatures and their binding, here and in every hop below. Gives the hops, this one first. */
export function verifyExchange(
  { delegation, receipt, issuer, executor, attachments }: Exchange,
  depth = 0,
): VerifiedHop[] {
  if (depth > MAX_HOPS) throw new FawRefusal(10, "route.too_long", `The receipts nest more than ${MAX_HOPS} deep.`);
  const [asked, done] = [delegation.document.body, receipt.document.body];
  authenticate(delegation, issuer);
  checkReceiptForm(receipt.document);
  authenticate(receipt, executor);
  const same = asked.task_id === done.task_id && asked.attempt_id === done.attempt_id;
  const record = { delegation_digest: delegation.digest, target_node_id: asked.target_node_id ?? executor.nodeId };
  checkBinding(receipt.document, same ? { ...record, state: "outstanding" } : undefined);
  const given = contextOfDelegation(delegation.document, attachments);
  const below = contextOfReceipt(receipt.document, attachments).hops.flatMap((hop) => {
    const child = readDocument(hop.delegation, "faw-delegation");
    checkNarrows(child.document.body, asked);
    const context = contextOfDelegation(child.document, hop.attachments);
    const follows =
      !context ||
      (context.parent === delegation.digest &&
        context.hopsLeft < (given?.hopsLeft ?? MAX_HOPS) &&
        (given?.labels ?? []).every((label) => context.labels.includes(label)));
    if (!follows) throw new FawRefusal(8, "binding.mismatch", "A hop does not follow from the delegation above it.");
    const next = { delegation: child, receipt: readDocument(hop.receipt, "faw-receipt"), attachments: hop.attachments };
    return verifyExchange({ ...next, issuer: executor, executor: new Chain(hop.manifests) }, depth + 1);
  });
  const digests = { delegationDigest: delegation.digest, receiptDigest: receipt.digest };
  const keys = { issuerKey: delegation.document.issuer.kid, executorKey: receipt.document.issuer.kid };
  const { capability } = asked;
  return [
    { issuer: issuer.nodeId, executor: executor.nodeId, capability, status: done.status, ...keys, ...digests },
    ...below,
  ];
}
