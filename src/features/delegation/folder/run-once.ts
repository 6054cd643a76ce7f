/** A FAW node made of folders, as the Python node is. It needs no running Ambit node, and offers `hash_file` alone. */

import { randomUUID } from "node:crypto";
import { join, resolve } from "node:path";
import { type Signed, signReceipt, unsuccessful, wireText } from "../../../protocols/faw/documents.ts";
import { draftDelegation, type Order } from "../../../protocols/faw/draft.ts";
import type { FawIdentity } from "../../../protocols/faw/identity.ts";
import { readParcel } from "../../../protocols/faw/parcel.ts";
import { attempt, FawRefusal } from "../../../protocols/faw/refusal.ts";
import type { Delegation, Ending, Receipt } from "../../../protocols/faw/schemas.ts";
import { millisOf, nanosAt } from "../../../protocols/faw/time.ts";
import * as faw from "../../../protocols/faw/verify.ts";
import { canonicalJson } from "../../../protocols/jcs.ts";
import { drain, type Handled, type Mailbox, type Transport } from "../../../services/outbox/transport.ts";
import { INTERRUPTED, runBounded } from "../ceilings.ts";
import { checkProducible } from "../expected.ts";
import { HASH_FILE, hashFile } from "../hash-file.ts";
import { putFile } from "./files.ts";
import type { Trust } from "./identity.ts";
import { PendingFiles, ReplayFiles } from "./stores.ts";

export interface FolderOptions {
  readonly identity: FawIdentity;
  readonly trust: readonly Trust[];
  readonly transport: Transport & Mailbox;
  readonly stateDir: string;
  readonly workDir?: string;
  /** Without one it plays both. A message for the other role is left where it is. */
  readonly role?: "executor" | "issuer";
  /** What `hash_file` may read: by default, what is below the current folder. */
  readonly readRoots?: readonly string[];
  readonly rejectStale?: boolean;
}

const OTHER_ROLE = "The message is for the other role.";
const POLICY: faw.Policy = { ...faw.DEFAULT_POLICY, allowed_actions: [HASH_FILE] };

export class FolderNode {
  readonly pending: PendingFiles;
  readonly #options: FolderOptions;
  readonly #replay: ReplayFiles;

  constructor(options: FolderOptions) {
    this.#options = options;
    this.pending = new PendingFiles(join(options.stateDir, "pending"));
    this.#replay = new ReplayFiles(join(options.stateDir, "replay"));
  }

  /** The attempt is registered before it is sent, so `resend` can finish a send that failed. */
  async issue(order: Order): Promise<Signed<Delegation>> {
    const { identity } = this.#options;
    const delegation = draftDelegation(order, identity.signer, identity.clock(Date.now()));
    this.pending.register(delegation);
    await this.#send(order.target, wireText(delegation));
    return delegation;
  }

  /** Sends every outstanding delegation that has not expired. Its executor runs it at most once. */
  async resend(): Promise<void> {
    for (const { delegation, target_node_id } of this.pending.outstanding()) {
      if (millisOf(delegation.body.expires_at) > Date.now())
        await this.#send(target_node_id, canonicalJson(delegation));
    }
  }

  /** Deals with every message that waits. */
  async runOnce(): Promise<{ messages: Handled[]; receipts: Receipt["body"][] }> {
    const receipts: Receipt["body"][] = [];
    const messages = await drain(this.#options.transport, async (bytes) => {
      const parcel = readParcel(bytes);
      if ("manifests" in parcel) throw new FawRefusal(2, "document.kind_mismatch", "Pin a manifest with --trust.");
      if (this.#options.role === ("receipt" in parcel ? "executor" : "issuer")) throw new Error(OTHER_ROLE);
      const receipt = "receipt" in parcel ? this.#accept(parcel.receipt) : await this.#execute(parcel.delegation);
      receipts.push(receipt.body);
    });
    return { messages: messages.filter(({ message }) => message !== OTHER_ROLE), receipts };
  }

  #send(to: string, body: string): Promise<unknown> {
    return this.#options.transport.send({ id: randomUUID(), to, body });
  }

  #authenticate(signed: Signed<Delegation | Receipt>): void {
    const signer = signed.document.issuer.node_id;
    const trust = this.#options.trust.find(({ chain }) => chain.nodeId === signer);
    if (!trust) throw new FawRefusal(5, "trust.unknown_key", `No key of ${signer} is pinned.`);
    if (this.#options.rejectStale) faw.checkFresh(trust.chain, nanosAt(trust.pinnedAt), nanosAt(Date.now()));
    faw.authenticate(signed, trust.chain);
  }

  #accept(receipt: Signed<Receipt>): Receipt {
    const { document } = receipt;
    faw.checkReceiptForm(document);
    this.#authenticate(receipt);
    const record = this.pending.find(document.body.task_id, document.body.attempt_id);
    // The accepted receipt, delivered twice, is no fault.
    if (record?.terminal_receipt?.signature.value === document.signature.value) return document;
    faw.checkBinding(document, record);
    if (!this.pending.close(document)) throw new FawRefusal(8, "receipt.already_terminal", "The attempt has ended.");
    return document;
  }

  async #execute(delegation: Signed<Delegation>): Promise<Receipt> {
    const { identity } = this.#options;
    const { issuer_node_id, attempt_id } = delegation.document.body;
    faw.checkAudience(delegation.document, identity.chain.nodeId, POLICY);
    this.#authenticate(delegation);
    const admitted = this.#replay.admit(delegation);
    const seen = this.#replay.find(issuer_node_id, attempt_id);
    if (seen) faw.checkSameAttempt(delegation.digest, seen.delegation_digest);
    let receipt = seen?.receipt;
    if (!receipt) {
      const ending = admitted ? await this.#run(delegation.document) : unsuccessful("failed", INTERRUPTED);
      const { document } = signReceipt(delegation, ending, identity.signer, identity.clock(Date.now()));
      receipt = this.#replay.end(delegation, document);
    }
    await this.#send(issuer_node_id, canonicalJson(receipt));
    return receipt;
  }

  async #run(delegation: Delegation): Promise<Ending> {
    const { identity, workDir = join(this.#options.stateDir, "work"), readRoots: roots = ["."] } = this.#options;
    const [{ body }, began] = [delegation, Date.now()];
    const refusal = attempt(() => {
      faw.checkAdmissible(delegation, nanosAt(began), POLICY);
      checkProducible(body.expected_output, false);
    });
    if (refusal) return unsuccessful("rejected", refusal);
    const name = `${body.task_id}-${body.attempt_id}.json`;
    const location = join(workDir.includes("..") ? resolve(workDir) : workDir, "artifacts", name);
    const { ending, result } = await runBounded({ body, began, location, now: Date.now }, ({ signal }) =>
      hashFile(body, identity.chain.nodeId, { base: ".", roots }, signal),
    );
    if (result !== undefined) putFile(location, result);
    return ending;
  }
}
