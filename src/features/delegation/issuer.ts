/** The issuing side: each attempt ends with exactly one accepted receipt, or with a recorded time-out. */

import type { Call } from "../../kernel/action.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import type { Cancellation } from "../../platform/cancellation.ts";
import type { Tables } from "../../platform/store/store.ts";
import { waitAtMost } from "../../platform/waiting.ts";
import { readDocument, wireText } from "../../protocols/faw/documents.ts";
import { verifyExchange } from "../../protocols/faw/hops.ts";
import {
  CONTEXT_EVIDENCE,
  contextOfReceipt,
  findAttachment,
  type ReceiptParcel,
  signHalt,
  writeParcel,
} from "../../protocols/faw/parcel.ts";
import { FawRefusal } from "../../protocols/faw/refusal.ts";
import type { Delegation } from "../../protocols/faw/schemas.ts";
import { millisOf } from "../../protocols/faw/time.ts";
import { authenticate, checkBinding, checkReceiptForm } from "../../protocols/faw/verify.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import { draft, type Wish } from "./order.ts";
import type { Pin } from "./pins.ts";
import type { Letter } from "./post.ts";
import type { Shared } from "./shared.ts";
import { endIssued, findIssued, type Issued, insertIssued, insertReceipt, present } from "./tables.ts";

/** Announced with an attempt's id when there is news of it. */
const NEWS = "delegation";
export const SENT_TOPIC = "faw-delegation";
const [KEY_PREFIX, HALT_PREFIX] = ["delegation.", "delegation-halt."];
const MAX_RESEND_MS = 3_600_000;

type Sendable = Tables["faw_issued"];

export class Issuer {
  readonly #shared: Shared;
  readonly #waiters = new Map<string, Set<() => void>>();
  readonly #startedAt: number;

  constructor(shared: Shared) {
    [this.#shared, this.#startedAt] = [shared, shared.kernel.now()];
    shared.kernel.changes.on(NEWS, (id) => {
      const woken = id ? [this.#waiters.get(id) ?? []] : [...this.#waiters.values()];
      for (const waiters of woken) for (const wake of waiters) wake();
    });
  }

  /** Stores the attempt, and then sends it. If that send is lost, `sweep` repeats it. */
  async issue(wish: Wish, call: Call): Promise<Issued> {
    const { pin, delegation, context = null, parent = null } = await draft(this.#shared, wish, call);
    const { attempt_id, deadline } = delegation.document.body;
    const { name: agent, run, taint } = call.caller;
    const text = wireText(delegation);
    if (Buffer.byteLength(text) + (context?.length ?? 0) + 1000 > this.#shared.maxMessageBytes) {
      throw new AmbitError("too_large", "The delegation is larger than limits.messageMegabytes.");
    }
    call.annotate({ delegation: delegation.digest, attempt: attempt_id, peer: pin.peer.name });
    const issued = await call.commit(async (tx) => {
      const times = { created_at: tx.now, ends_at: millisOf(deadline) };
      const row: Issued = {
        attempt_id,
        state: "outstanding",
        peer: pin.peer.name,
        node_id: pin.nodeId,
        digest: delegation.digest,
        delegation: text,
        context,
        agent,
        run,
        taint: JSON.stringify(taint),
        parent,
        halted: 0,
        trace: call.id,
        receipt: null,
        receipt_context: null,
        result: null,
        problem: null,
        ...times,
        check_at: this.#nextCheck(times, tx.now),
      };
      await insertIssued(tx.db, row);
      return row;
    });
    this.#shared.post.sendNow(pin, { ...this.#letter(pin, issued), traceparent: call.traceparent });
    return issued;
  }

  /** The attempt once it has ended or met a problem, or as it is after `ms`. `stored` is a row that was just written. */
  async settled(id: string, ms: number, cancellation: Cancellation, stored?: Issued): Promise<Issued | undefined> {
    const read = async (): Promise<Issued | undefined> => (await findIssued(this.#shared.kernel.store.db, { id }))[0];
    let wake = (): void => {};
    const news = new Promise<void>((resolve) => {
      wake = resolve;
    });
    const waiters = this.#waiters.get(id) ?? new Set();
    this.#waiters.set(id, waiters.add(wake));
    const unlink = cancellation.onCancel(wake);
    try {
      const row = stored ?? (await read());
      if (row?.state !== "outstanding" || ms === 0) return row;
      await waitAtMost(ms, news);
      return await read();
    } finally {
      unlink();
      if (waiters.delete(wake) && waiters.size === 0) this.#waiters.delete(id);
    }
  }

  async accept({ receipt, attachments }: ReceiptParcel): Promise<void> {
    const { kernel, pins, peers, freshness } = this.#shared;
    const { document } = receipt;
    const { attempt_id, task_id, status, artifacts, evidence } = document.body;
    checkReceiptForm(document);
    const pin = pins.ofSigner(document.issuer.node_id);
    authenticate(receipt, pin.chain);
    peers.active(pin.peer.name);
    const text = wireText(receipt);
    const [row] = await findIssued(kernel.store.db, { id: attempt_id });
    // The accepted receipt, delivered twice, is no fault.
    if (row?.receipt === text) return;
    const known = row && (JSON.parse(row.delegation) as Delegation).body.task_id === task_id ? row : undefined;
    checkBinding(
      document,
      known && { state: known.state, delegation_digest: known.digest, target_node_id: known.node_id },
    );
    const stale = freshness.isStale(pin) && (await freshness.refusalOf(pin, receipt));
    if (stale) throw stale;
    if (known && contextOfReceipt(document, attachments).hops.length > 0) {
      const [delegation, { chain }] = [
        readDocument(known.delegation, "faw-delegation"),
        await this.#shared.identity.get(),
      ];
      const all = [...attachments, ...present(known.context)];
      verifyExchange({ delegation, receipt, issuer: chain, executor: pin.chain, attachments: all });
    }
    const attached = (named?: { digest: string }): string | null =>
      (named && findAttachment(attachments, named.digest)) ?? null;
    const receipt_context = attached(evidence?.find(({ type }) => type === CONTEXT_EVIDENCE));
    const detail = {
      delegation: document.body.delegation_digest,
      receipt: receipt.digest,
      attempt: attempt_id,
      status,
    };
    const result = attached(artifacts[0]);
    const ended = {
      attempt: attempt_id,
      receipt: text,
      receipt_context,
      result: result?.includes("\0") ? null : result,
    };
    const close = async (tx: Tx, { trace }: { trace: string | null }): Promise<void> => {
      const closed = await endIssued(tx.db, { attempt_id, state: "terminal", trace });
      if (closed.length === 0) throw new FawRefusal(8, "receipt.already_terminal", "The attempt has ended.");
      await insertReceipt(tx.db, ended);
      tx.announce(NEWS, attempt_id);
    };
    await this.#shared.takeIn(pin, detail, close).catch(async (error: unknown) => {
      if ((await findIssued(kernel.store.db, { id: attempt_id }))[0]?.receipt !== text) throw error;
    });
  }

  /** A refusal by the transport is unsigned, so it ends nothing. It is shown, and the attempt is sent again later. */
  async undelivered(tx: Tx, key: string, error: unknown): Promise<void> {
    const id = key.slice(key.indexOf(".") + 1);
    const attempt = tx.db.updateTable("faw_issued").where("attempt_id", "=", id).where("state", "=", "outstanding");
    await attempt.set({ problem: JSON.stringify(messageOf(error)) }).execute();
    tx.announce(NEWS, id);
  }

  /** Stops sending the attempt, and tells an Ambit executor to stop. Its receipt, or the time-out, still ends it. */
  async halt(tx: Tx, id: string): Promise<void> {
    const attempt = tx.db.updateTable("faw_issued").set({ halted: 1 }).where("attempt_id", "=", id);
    const row = await attempt
      .where("state", "=", "outstanding")
      .where("halted", "=", 0)
      .returningAll()
      .executeTakeFirst();
    if (!row) return;
    await this.#shared.post.outbox.cancel(tx, KEY_PREFIX + id);
    await this.#send(tx, row);
  }

  /** Halts the attempts of runs that have been halted or revoked, and of peers that are no longer trusted. */
  async haltOrphans(): Promise<void> {
    const { kernel } = this.#shared;
    const outstanding = kernel.store.db
      .selectFrom("faw_issued")
      .where("check_at", "is not", null)
      .where("halted", "=", 0);
    const rows = await outstanding.select(["attempt_id", "run", "node_id"]).execute();
    await Promise.all(
      rows.map(async (row) => (await this.#isOrphan(row)) && kernel.commit((tx) => this.halt(tx, row.attempt_id))),
    );
  }

  /** After a start or a replica's death, when a first send may have been lost. */
  async resendSoon(): Promise<void> {
    await this.#shared.kernel.commit(({ db, now }) =>
      db.updateTable("faw_issued").set({ check_at: now }).where("check_at", ">", now).execute(),
    );
  }

  /** Sends again what has had no receipt for a while, and records the time-outs. */
  async sweep(): Promise<void> {
    const { kernel, settings } = this.#shared;
    const due = kernel.store.db.selectFrom("faw_issued").select(["attempt_id", "run", "node_id"]);
    const rows = await due.where("check_at", "<=", kernel.now()).orderBy("check_at").limit(500).execute();
    const check = async (tx: Tx, id: string, isOrphan: boolean): Promise<void> => {
      if (isOrphan) await this.halt(tx, id);
      const [row] = await findIssued(tx.db, { id });
      if (row?.state !== "outstanding" || (row.check_at ?? 0) > tx.now) return;
      // A node that was down gives the executor the same grace to repeat a receipt that it missed.
      if (tx.now >= Math.max(row.ends_at, this.#startedAt) + settings.graceSeconds * 1000) {
        await endIssued(tx.db, { ...row, state: "timed_out" });
        return tx.announce(NEWS, id);
      }
      const check_at = this.#nextCheck(row, tx.now);
      await tx.db.updateTable("faw_issued").set({ check_at }).where("attempt_id", "=", id).execute();
      await this.#send(tx, row);
    };
    await Promise.all(
      rows.map(async (row) => {
        const isOrphan = await this.#isOrphan(row);
        await kernel.commit((tx) => check(tx, row.attempt_id, isOrphan));
      }),
    );
  }

  async #isOrphan({ run, node_id }: Pick<Issued, "run" | "node_id">): Promise<boolean> {
    const { kernel, pins, peers } = this.#shared;
    const peer = pins.find(node_id)?.peer;
    if (!peer || !peers.isActive(peer) || kernel.controls.stateOf([]) === "halted") return true;
    try {
      return (await kernel.identity.authenticate({ credential: run })).control === "halted";
    } catch (error) {
      if (error instanceof AmbitError) return true;
      throw error;
    }
  }

  /** The wait doubles, since it is the attempt's age. */
  #nextCheck({ created_at, ends_at }: Pick<Issued, "created_at" | "ends_at">, now: number): number {
    const { resendSeconds, graceSeconds } = this.#shared.settings;
    const wait = Math.max(resendSeconds * 1000, Math.min(now - created_at, MAX_RESEND_MS));
    const lastChances = [ends_at, Math.max(ends_at, this.#startedAt) + graceSeconds * 1000].filter((at) => at > now);
    return Math.ceil(Math.min(now + wait, ...lastChances));
  }

  async #send(tx: Tx, row: Sendable): Promise<void> {
    const pin = this.#shared.pins.find(row.node_id);
    if (pin && (pin.isAmbit || !row.halted)) await this.#shared.post.send(tx, pin, this.#letter(pin, row));
  }

  #letter(pin: Pin, row: Sendable): Letter {
    const { kernel, identity, settings } = this.#shared;
    const halt = row.halted && identity.current ? signHalt(row.digest, identity.current.signer) : undefined;
    return {
      key: (halt ? HALT_PREFIX : KEY_PREFIX) + row.attempt_id,
      topic: SENT_TOPIC,
      body: pin.isAmbit ? writeParcel(row.delegation, { attachments: present(row.context), halt }) : row.delegation,
      expiresAt: Math.max(row.ends_at, kernel.now()) + settings.graceSeconds * 1000,
      agent: row.agent,
      whilePaused: halt !== undefined,
    };
  }
}
