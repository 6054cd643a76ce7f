/** Writes a delegation from what a person or an agent asks for. */

import { randomUUID } from "node:crypto";
import type { JsonObject } from "../json.ts";
import { conform, type Signed, type Signer, signDocument } from "./documents.ts";
import { schemaNaming } from "./parcel.ts";
import { type Delegation, SCHEMAS } from "./schemas.ts";
import { parseStrict } from "./strict-json.ts";
import { timestampAt } from "./time.ts";

type Body = Delegation["body"];

export interface Order {
  readonly target: string;
  readonly capability: string;
  readonly input: Body["input"];
  readonly budget: Body["budget"];
  /** Epoch milliseconds. */
  readonly deadline: number;
  readonly taskId?: string;
  readonly attemptId?: string;
  /** Other capabilities that the work may use. */
  readonly actions?: readonly string[];
  readonly effects?: readonly string[];
  /** By default, the files that the input names and no others. */
  readonly scopes?: Pick<Body["authority"], "filesystem_scope" | "network_scope">;
  /** A JSON Schema that the result must fit. */
  readonly outputSchema?: JsonObject;
  /** The text of a `DelegationContext` that will travel with it. */
  readonly context?: string;
}

/** Throws the refusal that a receiver would give, such as for a number that FAW does not allow. */
export function draftDelegation(order: Order, signer: Signer, now: number): Signed<Delegation> {
  const { capability, input, context, outputSchema } = order;
  const deadline = timestampAt(order.deadline);
  const named = input.kind === "refs" && { filesystem_scope: { read_paths: input.refs.map((ref) => ref.location) } };
  const body: Body = {
    task_id: order.taskId ?? randomUUID(),
    attempt_id: order.attemptId ?? randomUUID(),
    issuer_node_id: signer.nodeId,
    target_node_id: order.target,
    capability,
    input,
    authority: {
      actions: [...new Set([capability, ...(order.actions ?? [])])],
      expiry: deadline,
      external_effect_scope: { allowed_effects: order.effects?.length ? [...order.effects] : ["none"] },
      ...named,
      ...order.scopes,
    },
    budget: order.budget,
    expires_at: deadline,
    deadline,
    expected_output: {
      kind: "artifact",
      media_type: "application/json",
      required_artifacts: ["result.json"],
      schema: context === undefined ? outputSchema : { ...outputSchema, ...schemaNaming(context) },
    },
  };
  const signed = signDocument("faw-delegation", body, signer, now);
  conform(SCHEMAS["faw-delegation"], signed.document);
  // Only these come from outside. They are nested here as deeply as they will be in a parcel.
  parseStrict(
    Buffer.from(JSON.stringify({ document: { body: { input, budget: order.budget, expected: { outputSchema } } } })),
  );
  return signed;
}
