import type { Signatures } from "../../kernel/action.ts";
import { publicUrl } from "../../kernel/config/server.ts";
import type { Feature } from "../../kernel/feature.ts";
import { SELF } from "../../kernel/identity/claims.ts";
import { AS_ANONYMOUS } from "../../kernel/identity/identity.ts";
import { jsonBody, queryInput, type Routes, resultFor } from "../../kernel/routes.ts";
import { didDocument, didWebOf } from "../../protocols/did.ts";
import { network } from "../network/index.ts";
import { RECHECK_EVERY_MS, recheck } from "./claims.ts";
import { grantRequest, holderActions } from "./holder-actions.ts";
import { credentialTables, Issuer } from "./issuer.ts";
import { issuerActions, noSuchCredential } from "./issuer-actions.ts";
import { loginActions, loginSettings, newChallenge } from "./login.ts";
import { Verifier } from "./verifier.ts";

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof issuerActions | typeof holderActions | typeof loginActions> {}
}

/** Both are made on first use. */
export interface Credentials {
  issuer(): Issuer;
  verifier(): Verifier;
}

function routes(app: Routes): void {
  app.get("/credentials", async (c) =>
    c.json(await resultFor(c, "list_credentials", queryInput(c, ["limit", "offset"]))),
  );
  app.post("/credentials", async (c) => c.json(await resultFor(c, "issue_credential", await jsonBody(c))));
  app.post("/credentials/verify", async (c) => c.json(await resultFor(c, "verify_credential", await jsonBody(c))));
  app.delete("/credentials/:id", async (c) => c.json(await resultFor(c, "revoke_credential", c.req.param())));
  app.get("/credentials/:id", async (c) => {
    const { credentials } = (await resultFor(c, "list_credentials", c.req.param())) as { credentials: unknown[] };
    if (!credentials[0]) throw noSuchCredential();
    return c.json(credentials[0]);
  });
}

/** DIDs, login, and W3C Verifiable Credentials. */
export const verifiableCredentials: Feature<Credentials> = {
  name: "verifiable-credentials",
  settings: loginSettings,
  migrations: credentialTables,
  create(kernel) {
    const client = kernel.use(network);
    const made: { issuer?: Issuer; verifier?: Verifier } = {};
    const issuer = (): Issuer => (made.issuer ??= new Issuer(kernel));
    const verifier = (): Verifier => (made.verifier ??= new Verifier(kernel, client, issuer()));
    const trustsOthers = (): boolean => Object.keys(kernel.config.issuers).some((name) => name !== SELF);
    return {
      api: { issuer, verifier },
      actions: [
        ...issuerActions(kernel, issuer, verifier),
        ...holderActions(kernel, issuer, verifier),
        ...loginActions(kernel, verifier),
      ],
      decisions: { credential: grantRequest(issuer) },
      routes,
      publicRoutes(app) {
        app.get("/.well-known/did.json", (c) =>
          c.json({ ...didDocument(didWebOf(publicUrl(kernel)), issuer().key), alsoKnownAs: [issuer().did] }),
        );
        app.get("/credentials/status/:list{\\d{1,6}}", async (c) =>
          c.json(await issuer().statusList(Number(c.req.param("list")))),
        );
        app.post("/login/challenge", (c) => c.json(newChallenge(kernel)));
        app.post("/login", async (c) =>
          c.json(await resultFor(c, "did_login", await jsonBody(c), { as: AS_ANONYMOUS })),
        );
      },
      start: () =>
        kernel.every(RECHECK_EVERY_MS, "credential status", () => trustsOthers() && recheck(kernel, verifier())),
    };
  },
};
