import { signDocument, wireText } from "../../src/protocols/faw/documents.ts";
import { draftDelegation } from "../../src/protocols/faw/draft.ts";

/** A signed delegation's text. `change` edits its body before it is signed, and `at` is its date. */
export function delegationFrom(identity, target, change = {}, at = identity.clock(Date.now())) {
  const input = { kind: "inline", data: {} };
  const order = { target, capability: "hash_file", input, budget: { max_wall_seconds: 60 }, deadline: at + 600_000 };
  const { body } = draftDelegation(order, identity.signer, at).document;
  const changed = { ...body, ...(typeof change === "function" ? change(body) : change) };
  return wireText(signDocument("faw-delegation", changed, identity.signer, at));
}
