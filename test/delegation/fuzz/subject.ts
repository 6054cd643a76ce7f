// What must hold for any bytes that a peer sends. `run.js` fuzzes it.
import assert from "node:assert/strict";
import { Chain } from "../../../src/protocols/faw/chain.ts";
import { readDocument, signReceipt, unsuccessful, wireText } from "../../../src/protocols/faw/documents.ts";
import { draftDelegation } from "../../../src/protocols/faw/draft.ts";
import { FawIdentity } from "../../../src/protocols/faw/identity.ts";
import {
  contextOfDelegation,
  contextOfReceipt,
  readParcel,
  signHalt,
  writeManifests,
  writeParcel,
} from "../../../src/protocols/faw/parcel.ts";
import { attempt, FawRefusal } from "../../../src/protocols/faw/refusal.ts";
import { parseStrict } from "../../../src/protocols/faw/strict-json.ts";
import { nanosAt } from "../../../src/protocols/faw/time.ts";
import { verifyDocument } from "../../../src/protocols/faw/verify.ts";
import { canonicalJson } from "../../../src/protocols/jcs.ts";

const [NOW, localNodeId] = [Date.UTC(2027, 0, 1), "urn:faw:local"];

/** Genuine messages to start from. The first is the chain that signed them. */
export function seeds() {
  const { chain, signer } = FawIdentity.create({}, NOW - 2000).rotated(NOW - 1000);
  const context = JSON.stringify({ route: [chain.nodeId], hopsLeft: 1, labels: [] });
  const input = { kind: "inline", data: { text: "é\n😀", numbers: [1.5, -2, 1e30, null, true] } };
  const order = {
    target: localNodeId,
    capability: "look",
    input,
    budget: { max_tokens: 1 },
    deadline: NOW + 1000,
    context,
  };
  const delegation = draftDelegation(order, signer, NOW);
  const receipt = signReceipt(delegation, unsuccessful("failed", { code: "a", message: "b" }), signer, NOW);
  const parcel = writeParcel(wireText(delegation), {
    attachments: [context],
    halt: signHalt(delegation.digest, signer),
  });
  const manifests = chain.manifests.map((each) => JSON.stringify(each));
  return [writeManifests(chain), wireText(delegation), wireText(receipt), parcel, ...manifests];
}

export function checkerFor([manifests, delegation]) {
  const trust = new Chain(JSON.parse(manifests).manifests);
  const genuine = [
    readDocument(delegation, "faw-delegation").digest,
    trust.headDigest,
    trust.head.body.previous_manifest_digest,
  ];
  const now = nanosAt(NOW);
  return (bytes) => {
    const parsed = attempt(() => parseStrict(bytes));
    if (!(parsed instanceof FawRefusal)) {
      assert.deepEqual(parsed, JSON.parse(bytes.toString()));
      assert.deepEqual(JSON.parse(canonicalJson(parsed)), parsed);
      attempt(() => new Chain([parsed]));
    } else if (parsed.code === "parse.invalid_json" && parsed.message.startsWith("Not valid JSON")) {
      assert.throws(() => JSON.parse(bytes.toString()));
    }
    const parcel = attempt(() => readParcel(bytes));
    if (parcel.delegation) attempt(() => contextOfDelegation(parcel.delegation.document, parcel.attachments));
    if (parcel.receipt) attempt(() => contextOfReceipt(parcel.receipt.document, parcel.attachments));
    for (const kind of ["faw-delegation", "faw-receipt", "faw-node-manifest"]) {
      const verdict = verifyDocument(bytes, { kind, trust, now, pinnedAt: now, localNodeId, pending: () => undefined });
      assert(verdict.ok ? genuine.includes(readDocument(bytes, kind).digest) : verdict.reason_code);
    }
  };
}
