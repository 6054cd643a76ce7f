import { AmbitError } from "../problem.ts";

/** The codes on which every FAW implementation must agree. */
export const CONFORMANCE_CODES = [
  "parse.invalid_unicode",
  "parse.invalid_json",
  "parse.duplicate_member",
  "canonicalization.number_out_of_domain",
  "document.kind_mismatch",
  "schema.invalid",
  "audience.mismatch",
  "temporal.invalid",
  "trust.invalid_chain",
  "trust.unknown_key",
  "trust.key_not_valid",
  "signature.invalid",
  "binding.mismatch",
] as const;

export type FawCode =
  | (typeof CONFORMANCE_CODES)[number]
  | "trust.stale"
  | "receipt.wrong_issuer"
  | "receipt.no_pending_store"
  | "receipt.no_pending_delegation"
  | "receipt.already_terminal"
  | "receipt.wrong_executor"
  | "replay.digest_conflict"
  | "authority.action_denied"
  | "authority.external_effect_denied"
  | "authority.unenforceable"
  | "authority.widened"
  | "budget.unenforceable"
  | "output.unproducible"
  | "route.loop"
  | "route.too_long";

/** Why a document is refused, and at which step of FAW's verification order. */
export class FawRefusal extends AmbitError {
  readonly step: number;

  constructor(step: number, code: FawCode, message: string) {
    super(code, message);
    this.step = step;
  }
}

/** Gives the refusal that `check` throws in place of its result. */
export function attempt<T>(check: () => T): T | FawRefusal {
  try {
    return check();
  } catch (error) {
    if (error instanceof FawRefusal) return error;
    throw error;
  }
}
