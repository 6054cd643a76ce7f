/** The executing side: admits each attempt at most once, and ends it with exactly one receipt. */

import { setTimeout as sleep } from "node:timers/promises";
import { issueCredential } from "../../kernel/identity/credentials.ts";
import { Cancellation } from "../../platform/cancellation.ts";
import { waitAtMost } from "../../platform/waiting.ts";
import { readDocument, unsuccessful, wireText } from "../../protocols/faw/documents.ts";
import {
  checkHalt,
  contextOfDelegation,
  type DelegationContext,
  type DelegationParcel,
} from "../../protocols/faw/parcel.ts";
import { attempt, FawRefusal } from "../../protocols/faw/refusal.ts";
import { millisOf, nanosAt } from "../../protocols/faw/time.ts";
import { authenticate, checkAudience, checkSameAttempt, DEFAULT_POLICY } from "../../protocols/faw/verify.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { validTraceparent } from "../../protocols/trace-context.ts";
import { endOf, INTERRUPTED } from "./ceilings.ts";
import { ceilingsOf, grantFor } from "./mandate.ts";
import type { Pin } from "./pins.ts";
import { Receipts, receiptMessage } from "./receipts.ts";
import type { Shared } from "./shared.ts";
import { type Ended, findReceived, insertReceived, type Received, receivedId } from "./tables.ts";
import { ANSWER_WITHIN_MS } from "./transports/http.ts";
import { type Admitted, type Worked, work } from "./work.ts";

const DAY_MS = 86_400_000;
/** Work that did not succeed may have left runs behind, such as a workflow's. */
const CUT_OFF = ["failed", "timed_out"];
const HALTED = new AmbitError("halted", "The issuer halted this work.");

export class Executor {
  readonly #shared: Shared;
  readonly #receipts: Receipts;
  readonly #running = new Map<Promise<unknown>, Cancellation>();
  readonly #countByPeer = new Map<string, number>();

  constructor(shared: Shared) {
    [this.#shared, this.#receipts] = [shared, new Receipts(shared)];
  }

  /** Resolves once the attempt is stored. With `mayAnswer`, a receipt that is ready soon is given and not sent. */
  async receive(parcel: DelegationParcel, mayAnswer: boolean, header?: string): Promise<string | undefined> {
    const { kernel, pins, identity, peers, settings, freshness } = this.#shared;
    const { delegation, attachments, halt } = parcel;
    const { document, digest } = delegation;
    const pin = pins.ofSigner(document.issuer.node_id);
    checkAudience(document, identity.current?.chain.nodeId, {
      ...DEFAULT_POLICY,
      capability_targets: this.#targets(parcel),
    });
    authenticate(delegation, pin.chain);
    const context = contextOfDelegation(document, attachments);
    if (halt) checkHalt(digest, halt, pin.chain, nanosAt(kernel.now() + DEFAULT_POLICY.clock_skew_seconds * 1000));
    const id = receivedId(pin.nodeId, document.body.attempt_id);
    const traceparent = validTraceparent(context?.traceparent ?? header);
    const admitted = { id, pin, delegation, began: kernel.now(), traceparent };
    const [seen] = await findReceived(kernel.store.db, { id });
    if (seen) return this.#again(admitted, seen, halt !== undefined, mayAnswer);

    peers.active(pin.peer.name);
    const ends_at = Math.max(millisOf(document.body.deadline), millisOf(document.body.expires_at));
    if (ends_at < admitted.began - settings.keepDays * DAY_MS) {
      throw new FawRefusal(4, "temporal.invalid", "The delegation expired so long ago that its record may be gone.");
    }
    const stale = !halt && freshness.isStale(pin) && (await freshness.refusalOf(pin, delegation));
    if (!halt && (this.#countByPeer.get(pin.nodeId) ?? 0) >= settings.maxRunning) {
      throw new AmbitError("busy", "Too much of your work is running here. Send this again later.", { status: 429 });
    }
    const grant = halt ? HALTED : stale || attempt(() => grantFor(this.#shared, document, context));
    let refusal = grant instanceof AmbitError ? grant : undefined;
    const detail = { delegation: digest, attempt: document.body.attempt_id, refused: refusal?.code };
    this.#count(pin, 1);
    const isFirst = await this.#shared
      .takeIn(
        pin,
        detail,
        async (tx, entry) => {
          const kept = { delegation: wireText(delegation), context: context ? JSON.stringify(context) : null };
          const state = {
            owner: kernel.recovery.processId,
            push: mayAnswer ? 0 : 1,
            created_at: admitted.began,
            ends_at,
          };
          const row = {
            id,
            peer: pin.peer.name,
            node_id: pin.nodeId,
            digest,
            trace: entry.trace,
            ...kept,
            ...state,
          };
          if ((await insertReceived(tx.db, row)).length === 0) return false;
          refusal ??= entry.refusal;
          if (refusal || grant instanceof AmbitError) return true;
          await issueCredential(tx, {
            id,
            parent: pin.peer.credential,
            note: "delegation",
            actions: grant,
            budget: ceilingsOf(document.body.budget),
            expiresAt: endOf(document.body, admitted.began),
            taint: { labels: context?.labels ?? [], readers: [] },
          });
          return true;
        },
        traceparent,
      )
      .finally(() => this.#count(pin, -1));
    if (!isFirst) return this.receive(parcel, mayAnswer);

    const ended = refusal
      ? this.#receipts.end(admitted, { ending: unsuccessful("rejected", refusal) })
      : this.#run(admitted, context?.labels ?? []);
    if (!mayAnswer) return refusal && ended.then(() => undefined);
    const outcome = await waitAtMost(ANSWER_WITHIN_MS, ended);
    if (outcome) return receiptMessage(pin, outcome, context?.direct ? outcome.result : undefined);
    return this.#receipts.promisePush(admitted);
  }

  /** Ends the attempts of processes that have died. One that only waited for a person has not begun, and carries on. */
  async recover(): Promise<void> {
    const { kernel, pins } = this.#shared;
    const orphans = await kernel.commit(({ db }) =>
      db
        .updateTable("faw_received")
        .set({ owner: kernel.recovery.processId, push: 1 })
        .where("owner", "is not", null)
        .where("owner", "not in", db.selectFrom("processes").select("id"))
        .returningAll()
        .execute(),
    );
    for (const { id, node_id, delegation, context, created_at } of orphans) {
      const pin = pins.find(node_id);
      if (!pin) continue;
      const admitted = { id, pin, delegation: readDocument(delegation, "faw-delegation"), began: created_at };
      const waiting = kernel.store.db.selectFrom("inbox").select("id").where("status", "in", ["pending", "approved"]);
      // The gate refuses to join an approval that is for another call, such as one that the work made itself.
      const held = await waiting.where("run", "=", id).where("kind", "=", "call").executeTakeFirst();
      const traceparent = validTraceparent((JSON.parse(context ?? "{}") as Partial<DelegationContext>).traceparent);
      if (held) void this.#run({ ...admitted, approvalId: held.id, traceparent }, []);
      else await this.#receipts.end(admitted, { ending: unsuccessful("failed", INTERRUPTED) }, true);
    }
  }

  async stop(): Promise<void> {
    for (const cancellation of this.#running.values()) cancellation.cancel();
    await waitAtMost(2000, Promise.all(this.#running.keys()));
  }

  /** A delegation addressed to a capability is for this node if it publishes that capability. */
  #targets({ delegation }: DelegationParcel): Record<string, string> {
    const { settings, identity } = this.#shared;
    const wanted = delegation.document.body.capability_target?.capability;
    const isOurs = wanted !== undefined && Object.hasOwn(settings.capabilities, wanted);
    return isOurs ? { [wanted]: identity.current?.chain.nodeId ?? "" } : {};
  }

  #count({ nodeId }: Pin, change: number): void {
    this.#countByPeer.set(nodeId, (this.#countByPeer.get(nodeId) ?? 0) + change);
  }

  async #again(admitted: Admitted, seen: Received, halt: boolean, mayAnswer: boolean): Promise<string | undefined> {
    const { id, pin, delegation } = admitted;
    checkSameAttempt(delegation.digest, seen.digest);
    if (halt && seen.receipt === null) {
      await this.#shared.takeIn(pin, { delegation: delegation.digest, halt: true }, async () => null);
      await this.#receipts.end(admitted, { ending: unsuccessful("failed", HALTED) }, true);
    }
    const answer = receiptMessage(pin, seen) ?? (await this.#receipts.promisePush(admitted));
    if (mayAnswer || answer === undefined) return answer;
    await this.#shared.kernel.commit((tx) => this.#receipts.push(tx, id, pin, answer));
    return undefined;
  }

  /** Never rejects. It gives nothing if the attempt is left for another process. */
  #run(admitted: Admitted, given: readonly string[]): Promise<Ended | undefined> {
    const cancellation = new Cancellation();
    const run = async (): Promise<Ended | undefined> => {
      const worked = await work(this.#shared, admitted, cancellation).catch((err: unknown): Worked => {
        this.#shared.kernel.logger.error({ err }, "Delegated work could not be completed");
        return { ending: unsuccessful("failed", INTERRUPTED) };
      });
      const labels = [...new Set([...given, ...(worked?.labels ?? [])])];
      while (worked) {
        try {
          return await this.#receipts.end(admitted, { ...worked, labels }, CUT_OFF.includes(worked.ending.status));
        } catch (err) {
          this.#shared.kernel.logger.error({ err }, "A receipt could not be stored");
          if (cancellation.cancelled) break;
          await sleep(1000);
        }
      }
      return undefined;
    };
    this.#count(admitted.pin, 1);
    const running = run().finally(() => {
      this.#count(admitted.pin, -1);
      this.#running.delete(running);
    });
    this.#running.set(running, cancellation);
    return running;
  }
}
