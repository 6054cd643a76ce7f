import { randomUUID, timingSafeEqual } from "node:crypto";
import { z } from "zod";
import { defineAction } from "../../kernel/action.ts";
import type { Config } from "../../kernel/config/load.ts";
import { publicUrl } from "../../kernel/config/server.ts";
import { defineSettings } from "../../kernel/config/settings.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { findCredential, issueCredential, newToken } from "../../kernel/identity/credentials.ts";
import { isObject } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { attach, fixedTypeOf, sortCredentials } from "./claims.ts";
import { badCredential, didSchema, type Verifier } from "./verifier.ts";

export const loginSettings = defineSettings({
  didLogin: z
    .strictObject({
      open: z
        .boolean()
        .default(false)
        .describe("Let a DID with no credential log in. All that it can do is ask for one."),
      minutes: z.number().positive().max(43_200).default(60).describe("How long a login's token lasts."),
      perMinute: z.int().positive().default(600).describe("Attempts, by everyone together."),
    })
    .prefault({}),
});

export const credentialList = z.array(z.unknown()).max(16);
const CHALLENGE_MS = 120_000;

const seal = ({ keys }: Kernel, text: string): Buffer => keys.bytes(`login-challenge:${text}`);

/** It carries its own expiry and seal, so asking for one stores nothing. */
export function newChallenge(kernel: Kernel): { challenge: string; domain: string; expiresAt: string } {
  const expiresAt = kernel.now() + CHALLENGE_MS;
  const text = `${expiresAt}.${randomUUID()}`;
  const challenge = `${text}.${seal(kernel, text).toString("hex")}`;
  return { challenge, domain: publicUrl(kernel), expiresAt: new Date(expiresAt).toISOString() };
}

function checkedChallenge(kernel: Kernel, proof: unknown): string {
  const { challenge, domain } = isObject(proof) ? proof : { challenge: "", domain: "" };
  const [whole = "", text = "", expiresAt, given = ""] =
    /^((\d+)\.[\w-]{36})\.([0-9a-f]{64})$/.exec(String(challenge)) ?? [];
  const fresh = Number(expiresAt) > kernel.now() && timingSafeEqual(Buffer.from(given, "hex"), seal(kernel, text));
  if (fresh && domain === publicUrl(kernel)) return whole;
  throw badCredential("bad_challenge", "Sign a fresh challenge and its domain, from POST /login/challenge.");
}

const isListed = ({ agents }: Config, did: string): boolean => Object.hasOwn(agents, did);

export const loginActions = (kernel: Kernel, verifier: () => Verifier) => [
  defineAction({
    name: "did_login",
    group: "context",
    description: "Exchange a verifiable presentation, signed over a challenge, for a bearer token.",
    actionType: "RequestCredential",
    effect: "record",
    unlisted: true,
    offeredTo: ({ kind }) => kind === "anonymous",
    input: z.looseObject({
      holder: didSchema,
      verifiableCredential: credentialList.optional(),
      proof: z.looseObject({}),
    }),
    accounts: (_, { config }) => [
      { id: "did-login", budget: { callsPerMinute: config.read(loginSettings).didLogin.perMinute } },
    ],
    keepInput: ({ holder }) => ({ holder }),
    keepResult: ({ run }: { run: string; token: string }) => ({ run }),
    async run(presentation, call) {
      const { holder, verifiableCredential = [], proof } = presentation;
      const { config } = call.caller;
      const { open, minutes } = config.read(loginSettings).didLogin;
      const runKey = `login:${checkedChallenge(kernel, proof)}`;
      const principal = { kind: "agent", name: holder, did: holder, roles: [] } as const;
      const sorted = await sortCredentials(verifier(), config, verifiableCredential, {
        holder,
        type: fixedTypeOf(principal, config),
      });
      const { held, rejected } = sorted;
      if (held.length === 0 && !open && !isListed(config, holder))
        throw new AmbitError("forbidden", "Present a valid credential from an issuer that this node trusts.", {
          details: { rejected },
        });
      await verifier().proofBy(holder, presentation, "authentication");
      call.annotate({ did: holder });
      const token = newToken();
      return call.commit(async (tx) => {
        if (await findCredential(tx.db, "run_key", runKey))
          throw badCredential("bad_challenge", "This challenge has been used.");
        const expiresAt = Math.round(tx.now + minutes * 60_000);
        // A listed DID has no roles of its own here, so its token dies when it is taken off the list.
        const own = isListed(config, holder) ? { ...principal, roles: undefined } : principal;
        const run = await issueCredential(tx, { principal: own, token, runKey, expiresAt, note: "login" });
        await attach(tx, run, sorted);
        return {
          token,
          run,
          expiresAt: new Date(expiresAt).toISOString(),
          accepted: held.map(({ id }) => id),
          rejected,
        };
      });
    },
  }),
];
