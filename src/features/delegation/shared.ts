import { z } from "zod";
import { defineAction } from "../../kernel/action.ts";
import { MEGABYTE } from "../../kernel/config/core.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { FawRefusal } from "../../protocols/faw/refusal.ts";
import type { JsonObject } from "../../protocols/json.ts";
import type { AmbitError } from "../../protocols/problem.ts";
import { type Peers, peers } from "../../services/peers/index.ts";
import { Freshness } from "./freshness.ts";
import { OwnIdentity } from "./own-identity.ts";
import { type Pin, Pins } from "./pins.ts";
import { Post } from "./post.ts";
import { type DelegationSettings, delegationSettings } from "./settings.ts";

/** Stores a message. `refusal` is the gate's, if it would not let the peer in; there is then no trace. */
type Store<T> = (tx: Tx, entry: { trace: string | null; refusal?: AmbitError }) => Promise<T>;

/** A message whose signature has been checked. JSON cannot make one, so no outside caller can. */
class Arrival {
  readonly store: Store<unknown>;

  constructor(store: Store<unknown>) {
    this.store = store;
  }
}

export const receiveAction = defineAction({
  name: "faw_receive",
  group: "peers",
  description: "How the log shows a signed delegation, receipt, halt or manifest from a peer. It cannot be called.",
  actionType: "Observe",
  effect: "record",
  unlisted: true,
  whilePaused: true,
  offeredTo: (caller) => caller.kind === "peer",
  input: z.instanceof(Arrival),
  cost: () => ({}),
  keepInput: () => undefined,
  keepResult: () => undefined,
  run: ({ store }, call) => call.commit((tx) => store(tx, { trace: call.id })),
});

/** What the issuing and the executing side both work with. */
export class Shared {
  readonly kernel: Kernel;
  readonly peers: Peers;
  readonly pins: Pins;
  readonly post: Post;
  readonly identity: OwnIdentity;
  readonly freshness = new Freshness(this);

  constructor(kernel: Kernel) {
    this.kernel = kernel;
    this.peers = kernel.use(peers);
    this.pins = new Pins(kernel, this.peers);
    this.post = new Post(this);
    this.identity = new OwnIdentity(this);
  }

  get settings(): DelegationSettings {
    return this.kernel.config.read(delegationSettings).delegation;
  }

  get maxMessageBytes(): number {
    return this.kernel.config.limits.messageMegabytes * MEGABYTE;
  }

  /** Stores a verified message and logs it as the peer's, in one transaction. A halted peer's attempts still end. */
  async takeIn<T>(pin: Pin, about: JsonObject, store: Store<T>, traceparent?: string): Promise<T> {
    const as = { credential: pin.peer.credential };
    const detail = this.freshness.isStale(this.pins.find(pin.nodeId) ?? pin) ? { ...about, stale: true } : about;
    const input = new Arrival(store);
    const outcome = await this.kernel.gate.call({
      as,
      action: receiveAction.name,
      input,
      detail,
      via: "faw",
      traceparent,
    });
    if (outcome.ok) return outcome.result as T;
    const { error: refusal } = outcome;
    if (refusal instanceof FawRefusal || refusal.status >= 500) throw refusal;
    return this.kernel.commit((tx) => store(tx, { trace: null, refusal }));
  }
}
