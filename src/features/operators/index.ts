import type { Signatures } from "../../kernel/action.ts";
import type { Feature } from "../../kernel/feature.ts";
import { revokeCredential } from "../../kernel/identity/credentials.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { operatorActions, operatorCredentials } from "./actions.ts";
import { LOGIN_NOTE, type Login, loginSettings } from "./settings.ts";

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof operatorActions> {}
}

/** Several named people in place of the one operator. */
export const operators: Feature = {
  name: "operators",
  settings: loginSettings,
  create(kernel) {
    const login = (): Login => {
      const settings = kernel.config.read(loginSettings).login;
      if (!settings) throw new AmbitError("not_found", "No sign-in provider is configured. Sign in with: ambit open");
      return settings;
    };
    const signOutUnlisted = (): Promise<void> =>
      kernel.commit(async (tx) => {
        const listed = kernel.config.read(loginSettings).login?.operators ?? [];
        for (const { id, name, note } of await operatorCredentials(tx.db, tx.now)) {
          if (note === LOGIN_NOTE && !listed.includes(name)) await revokeCredential(tx, id);
        }
      });
    return {
      actions: operatorActions(kernel),
      publicRoutes(app) {
        app.get("/login", async (c) => (await import("./login.ts")).beginLogin(kernel, login(), c));
        app.get("/login/callback", async (c) => (await import("./login.ts")).finishLogin(kernel, login(), c));
      },
      start: signOutUnlisted,
      reconfigure: signOutUnlisted,
    };
  },
};
