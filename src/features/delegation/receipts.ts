import { loadChain, revokeCredential } from "../../kernel/identity/credentials.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { sha256, signReceipt, wireText } from "../../protocols/faw/documents.ts";
import { CONTEXT_EVIDENCE, type Hop, writeParcel } from "../../protocols/faw/parcel.ts";
import { mayHandOn } from "./mandate.ts";
import type { Pin } from "./pins.ts";
import type { Shared } from "./shared.ts";
import { type Ended, endReceived, findReceived, insertReceipt, issuedFor, present } from "./tables.ts";
import { isDirect } from "./transports/addresses.ts";
import type { Admitted, Worked } from "./work.ts";

const INLINE_RESULT_CHARACTERS = 256 * 1024;

/** The message that carries a stored receipt. Its bytes are the same every time. */
export function receiptMessage(
  { isAmbit }: Pin,
  { receipt, receipt_context }: Ended,
  result?: string | null,
): string | undefined {
  const attachments = present(receipt_context, (result?.length ?? 0) > INLINE_RESULT_CHARACTERS ? null : result);
  if (receipt === null) return undefined;
  return isAmbit && attachments.length > 0 ? writeParcel(receipt, { attachments }) : receipt;
}

export class Receipts {
  readonly #shared: Shared;

  constructor(shared: Shared) {
    this.#shared = shared;
  }

  /** Gives the receipt if there is one by now. If not, it will be sent when there is. */
  async promisePush({ id, pin }: Admitted): Promise<string | undefined> {
    const [row] = await this.#shared.kernel.commit(async ({ db }) => {
      await db.updateTable("faw_received").set({ push: 1 }).where("id", "=", id).execute();
      return findReceived(db, { id });
    });
    return row && receiptMessage(pin, row);
  }

  push(tx: Tx, id: string, pin: Pin, body: string): Promise<boolean> {
    return this.#shared.post.send(tx, pin, { key: `receipt.${id}`, body, whilePaused: true });
  }

  async #cutOff(tx: Tx, id: string): Promise<void> {
    if ((await loadChain(tx.db, id)).length === 0) return;
    await revokeCredential(tx, id);
    const held = tx.db.selectFrom("inbox").select("key").where("status", "=", "pending").where("run", "=", id);
    for (const { key } of await held.execute()) await this.#shared.kernel.inbox.withdraw(tx, key);
  }

  async #hopsOf(parent: string): Promise<Hop[]> {
    const { kernel, pins } = this.#shared;
    return (await issuedFor(kernel.store.db, { parent })).flatMap(({ delegation, receipt, node_id, ...row }) => {
      const manifests = pins.find(node_id)?.chain.manifests;
      return receipt && manifests
        ? { delegation, receipt, manifests, attachments: present(row.context, row.receipt_context) }
        : [];
    });
  }

  /** The first receipt to be stored stands. `cutOff` also revokes the credential, which stops all the work below it. */
  async end(
    { id, pin, delegation }: Admitted,
    { ending, result, labels = [] }: Worked,
    cutOff = false,
  ): Promise<Ended> {
    const { kernel } = this.#shared;
    const identity = await this.#shared.identity.get();
    const hops = pin.isAmbit && mayHandOn(this.#shared, delegation.document.body) ? await this.#hopsOf(id) : [];
    const context = pin.isAmbit && labels.length + hops.length > 0 ? JSON.stringify({ labels, hops }) : null;
    const evidence = context
      ? [{ type: CONTEXT_EVIDENCE, digest: sha256(context), location: "ambit.json" }]
      : undefined;
    const receipt = signReceipt(delegation, { ...ending, evidence }, identity.signer, identity.clock(kernel.now()));
    const ended = { receipt: wireText(receipt), receipt_context: context, result: result ?? null };
    return kernel.commit(async (tx) => {
      const [first] = await endReceived(tx.db, { id });
      if (!first) return (await findReceived(tx.db, { id }))[0] ?? ended;
      await insertReceipt(tx.db, { attempt: id, ...ended });
      // A post goes to the issuer's own address. A relay or a shared folder has other readers.
      const message = first.push && receiptMessage(pin, ended, isDirect(pin.transport) ? result : undefined);
      if (message) await this.push(tx, id, pin, message);
      if (cutOff) await this.#cutOff(tx, id);
      return ended;
    });
  }
}
