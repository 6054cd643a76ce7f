/** Turns a request to delegate into a signed delegation, cut down to the mandate that its caller works under. */

import type { Call } from "../../kernel/action.ts";
import { newId } from "../../platform/ids.ts";
import type { Signed } from "../../protocols/faw/documents.ts";
import { draftDelegation, type Order } from "../../protocols/faw/draft.ts";
import { checkNarrows } from "../../protocols/faw/hops.ts";
import type { DelegationContext } from "../../protocols/faw/parcel.ts";
import { FawRefusal } from "../../protocols/faw/refusal.ts";
import type { Delegation } from "../../protocols/faw/schemas.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { resultCheck } from "./expected.ts";
import { mandateOf } from "./mandate.ts";
import type { Pin } from "./pins.ts";
import type { Shared } from "./shared.ts";
import { isDirect } from "./transports/addresses.ts";

export interface Wish
  extends Pick<Order, "capability" | "input" | "budget" | "taskId" | "actions" | "effects" | "outputSchema"> {
  readonly peer: string;
  readonly timeoutSeconds: number;
}

export interface Drafted {
  readonly pin: Pin;
  readonly delegation: Signed<Delegation>;
  readonly context: string | undefined;
  readonly parent: string | undefined;
}

/** A hop ends this much before the one above it, which then has time to report how it went. */
const HOP_MARGIN = 0.95;

export async function draft(shared: Shared, wish: Wish, { caller, traceparent }: Call): Promise<Drafted> {
  const { kernel, peers, pins, settings } = shared;
  const pin = pins.ofPeer(peers.active(wish.peer));
  await resultCheck({ schema: wish.outputSchema });
  const identity = await shared.identity.get();
  const mandate = await mandateOf(kernel.store.db, caller);
  const above = mandate?.body;
  const route = [...(mandate?.context?.route ?? (above ? [above.issuer_node_id] : [])), identity.chain.nodeId];
  const hopsLeft = Math.min(settings.maxHops - route.length, (mandate?.context?.hopsLeft ?? settings.maxHops) - 1);
  if (route.includes(pin.nodeId)) throw new FawRefusal(10, "route.loop", `This work has already been to ${wish.peer}.`);
  if (hopsLeft < 0) throw new FawRefusal(10, "route.too_long", "This work has reached its hop limit.");

  const now = identity.clock(kernel.now());
  const allowedMs = Math.min(
    caller.expiresAt - now,
    ((mandate?.endsAt ?? Number.POSITIVE_INFINITY) - now) * HOP_MARGIN,
  );
  const ms = Math.floor(Math.min(wish.timeoutSeconds * 1000, allowedMs));
  if (ms <= 0) throw new AmbitError("deadline_exceeded", "This run has no time left to delegate.");
  const budget = {
    max_wall_seconds: Math.min(Math.ceil(ms / 1000), pin.chain.head.body.rate_limits.max_wall_seconds ?? ms),
    max_output_bytes: wish.budget.max_output_bytes ?? above?.budget.max_output_bytes,
    // Under a ceiling, a hop may spend only what was reserved for it.
    max_tokens: wish.budget.max_tokens ?? (above?.budget.max_tokens === undefined ? undefined : 0),
    max_cost_usd: wish.budget.max_cost_usd ?? (above?.budget.max_cost_usd === undefined ? undefined : "0"),
  };
  const { filesystem_scope, network_scope } = above?.authority ?? {};
  const scopes = { ...(filesystem_scope && { filesystem_scope }), network_scope };
  const labels = [...new Set([...caller.taint.labels, ...(mandate?.context?.labels ?? [])])];
  const told: DelegationContext = {
    route,
    hopsLeft,
    labels,
    parent: mandate?.digest,
    direct: isDirect(pin.transport),
    traceparent,
  };
  const context = pin.isAmbit ? JSON.stringify(told) : undefined;
  const order = { ...wish, target: pin.nodeId, attemptId: newId(), budget, deadline: now + ms, scopes, context };
  const delegation = draftDelegation(order, identity.signer, now);
  if (above) checkNarrows(delegation.document.body, above);
  return { pin, delegation, context, parent: mandate?.id };
}
