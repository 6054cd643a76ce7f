/** Verified credentials become claims on a run, which the kernel turns into roles. */
import type { Config } from "../../kernel/config/load.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { typeOfCapability } from "../../kernel/identity/agent-types.ts";
import { type Claim, rolesForCredential, SELF } from "../../kernel/identity/claims.ts";
import { amendTerms, type Principal, type Terms } from "../../kernel/identity/credentials.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { isObject } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import { issuedRow } from "./issuer.ts";
import { badCredential, type Verified, type Verifier } from "./verifier.ts";

export const RECHECK_EVERY_MS = 20_000;
/** How long another issuer's credential counts after its status was last learnt. */
const LEASE_MS = 60_000;
const MAX_CLAIMS = 64;

export interface Held extends Verified {
  readonly document: unknown;
}

export interface Rejection {
  readonly id: string | undefined;
  readonly code: string;
  readonly reason: string;
}

/** A visitor has logged in with a DID that `agents:` does not list. Its first typed credential fixes its type. */
export function fixedTypeOf({ name, did, type }: Principal, config: Config): string | undefined {
  if (Object.hasOwn(config.agents, name)) return config.agents[name]?.type;
  return type ?? (name === did ? undefined : "assistant");
}

/** The agent types that a credential is for. Throws if it gives an agent of type `fixed` nothing. */
export function checkUseful(
  config: Config,
  { issuer, types }: Pick<Claim, "issuer" | "types">,
  fixed: string | undefined,
): string[] {
  const giving = types.filter((type) => rolesForCredential(config, issuer, type).length > 0);
  if (giving.length === 0) throw badCredential("no_roles", `issuers gives no role for ${types.at(-1)} from ${issuer}.`);
  const needed = giving.map((type) => typeOfCapability(type, config.agentTypes));
  if (fixed && !needed.some((type) => (type ?? fixed) === fixed))
    throw badCredential("wrong_type", `It is for an agent of type ${needed[0]}, and this one is of type ${fixed}.`);
  return needed.filter((type) => type !== undefined);
}

export interface Sorted {
  readonly held: Held[];
  readonly rejected: Rejection[];
  /** The holder's type once it has these. */
  readonly type: string | undefined;
}

/** Verifies each credential for its holder. The order in which they come decides nothing. */
export async function sortCredentials(
  verifier: Verifier,
  config: Config,
  documents: readonly unknown[],
  { holder, type }: { holder: string; type: string | undefined },
): Promise<Sorted> {
  const [held, rejected, types] = [[] as Held[], [] as Rejection[], new Set<string>()];
  for (const document of documents) {
    try {
      const verified = await verifier.verify(document, { holder });
      for (const each of checkUseful(config, verified, type)) types.add(each);
      held.push({ ...verified, document });
    } catch (error) {
      if (!(error instanceof AmbitError)) throw error;
      const id = isObject(document) && typeof document.id === "string" ? clip(document.id, 300) : undefined;
      rejected.push({ id, code: error.code, reason: error.message });
    }
  }
  if (!type && types.size > 1)
    throw new AmbitError(
      "ambiguous_type",
      `These credentials are for several agent types (${[...types].sort().join(", ")}). Present those of one.`,
    );
  return { held, rejected, type: type ?? [...types][0] };
}

const isSame = (a: { issuer: string; id: string }, b: { issuer: string; id: string }): boolean =>
  a.issuer === b.issuer && a.id === b.id;

function withClaim(terms: Terms, held: Held, now: number): Terms {
  const { id, types, issuer, validUntil, needsRechecking } = held;
  const { claims = [] } = terms;
  const since = claims.find((claim) => isSame(claim, held) && claim.until > now)?.since ?? now - 1000;
  const until = needsRechecking ? Math.min(validUntil, now + LEASE_MS) : validUntil;
  return {
    ...terms,
    claims: [...claims.filter((claim) => !isSame(claim, held)), { id, types, issuer, since, until }].slice(-MAX_CLAIMS),
  };
}

/** Adds claims to a run that has a principal of its own. */
export async function attach(tx: Tx, run: string, { held, type }: Pick<Sorted, "held" | "type">): Promise<void> {
  for (const each of held) {
    const { issuer, id, validUntil, needsRechecking, document } = each;
    // It may have been revoked since it was verified.
    if (issuer === SELF && (await issuedRow(tx.db, id))?.revoked_at !== null)
      throw badCredential("revoked", `${id} was revoked.`);
    await amendTerms(tx, run, (terms) => {
      const { principal } = terms;
      return withClaim(
        { ...terms, principal: principal && { ...principal, type: principal.type ?? type } },
        each,
        tx.now,
      );
    });
    const row = {
      issuer,
      id,
      run,
      valid_until: validUntil,
      document: needsRechecking ? JSON.stringify(document) : null,
    };
    await tx.db
      .insertInto("presented_credentials")
      .values(row)
      .onConflict((conflict) => conflict.columns(["issuer", "id", "run"]).doUpdateSet(row))
      .execute();
  }
  // This has the run compiled again, and cancels none of its calls.
  if (held.length > 0) tx.announce("labels", run);
}

/** Ends a credential's claims in every run, and cancels those runs' calls in flight. */
export async function withdraw(tx: Tx, credential: { issuer: string; id: string }): Promise<void> {
  const runs = await tx.db
    .deleteFrom("presented_credentials")
    .where("issuer", "=", credential.issuer)
    .where("id", "=", credential.id)
    .returning("run")
    .execute();
  const end = (claim: Claim): Claim =>
    isSame(claim, credential) ? { ...claim, until: Math.min(claim.until, tx.now - 1) } : claim;
  for (const { run } of runs) {
    await amendTerms(tx, run, (terms) => ({ ...terms, claims: terms.claims?.map(end) }));
    tx.announce("credential", run);
  }
}

/** Renews the leases of other issuers' credentials. One whose issuer cannot be reached is left to lapse. */
export async function recheck(kernel: Kernel, verifier: Verifier): Promise<void> {
  const now = kernel.now();
  const rows = await kernel.store.db
    .selectFrom("presented_credentials as presented")
    .innerJoin("credentials as runs", "runs.id", "presented.run")
    .select(["presented.issuer", "presented.id", "presented.run", "presented.document"])
    .where("presented.document", "is not", null)
    .where("presented.valid_until", ">", now)
    .where("runs.revoked_at", "is", null)
    .where((eb) => eb.or([eb("runs.expires_at", "is", null), eb("runs.expires_at", ">", now)]))
    .execute();
  const results = new Map<string | null, Promise<Verified>>();
  const renew = async (row: (typeof rows)[number]): Promise<void> => {
    const document: unknown = JSON.parse(row.document ?? "");
    if (!results.has(row.document)) results.set(row.document, verifier.verify(document));
    try {
      const held = [{ ...((await results.get(row.document)) as Verified), document }];
      await kernel.commit((tx) => attach(tx, row.run, { held, type: undefined }));
    } catch (error) {
      if (!(error instanceof AmbitError)) throw error;
      if (error.code === "revoked") await kernel.commit((tx) => withdraw(tx, row));
    }
  };
  await Promise.all(rows.map(renew));
}
