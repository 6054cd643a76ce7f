import { z } from "zod";
import { defineSettings, secureUrl } from "../../kernel/config/settings.ts";

/** Marks the credentials that a sign-in made. */
export const LOGIN_NOTE = "OpenID Connect sign-in";

const login = z.strictObject({
  issuer: secureUrl,
  clientId: z.string().min(1),
  clientSecret: z.string().optional().describe("Write it as ${NAME}."),
  operators: z.array(z.email().toLowerCase()).min(1).describe("The verified email addresses that may sign in."),
});

export type Login = z.output<typeof login>;

export const loginSettings = defineSettings({
  login: login.optional().describe("Signing in to the console through an OpenID Connect provider."),
});
