/** How a message from outside, whose author is not an owner, becomes part of a conversation. */
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { UNTRUSTED } from "../../kernel/labels.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { clip } from "../../protocols/text.ts";
import { threads } from "./index.ts";

/** For each account or server that writes. */
export const STRANGER_BUDGET = { callsPerMinute: 120 };
const LONGEST = 100_000;

/** Opens the thread if it is new. A second message with the same `id` is dropped. */
export async function takeFromStranger(
  kernel: Kernel,
  tx: Tx,
  caller: Caller,
  { key, title, data }: { readonly key: readonly string[]; readonly title: string; readonly data: unknown },
  { id, account, text }: { readonly id: string; readonly account: string; readonly text: string },
): Promise<void> {
  const store = kernel.use(threads);
  const wanted = { kind: "conversation", key: JSON.stringify(key), title: clip(title, 200), data, taint: UNTRUSTED };
  await store.post(tx, caller, (await store.open(tx, caller, wanted)).id, {
    role: "stranger",
    text: clip(text, LONGEST).toWellFormed(),
    data: { from: "stranger", account, id },
    key: id,
    taint: UNTRUSTED,
  });
}
