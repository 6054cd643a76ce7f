/**
 * A browser's session is a bearer token that the page keeps in its origin's storage. It is never a cookie: browsers
 * send a host's cookies to all of its ports, so any other local server would be handed the operator's session.
 */
import { z } from "zod";
import { defineAction } from "../../kernel/action.ts";
import { OPERATOR_RECORD } from "../../kernel/actions/common.ts";
import { publicUrl } from "../../kernel/config/server.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { findCredential, issueCredential, newToken } from "../../kernel/identity/credentials.ts";
import { AmbitError } from "../../protocols/problem.ts";

export const SIGN_IN_PATH = "/console/session";
const LINK_MS = 5 * 60_000;
const SESSION_MS = 7 * 86_400_000;

const SESSIONS = { ...OPERATOR_RECORD, actionType: "ModifyCredentials", keepResult: () => ({}) } as const;

export const sessionActions = (kernel: Kernel) => [
  defineAction({
    ...SESSIONS,
    name: "create_console_link",
    description: "A link that signs one browser in to the console. It works once, within five minutes.",
    input: z.object({}),
    run: (_, call) =>
      call.commit(async (tx) => {
        const token = newToken();
        await issueCredential(tx, {
          parent: call.caller.run,
          token,
          note: "console sign-in link",
          audience: SIGN_IN_PATH,
          expiresAt: tx.now + LINK_MS,
        });
        // A fragment reaches no server, proxy log or Referer.
        return { url: `${publicUrl(kernel)}/console/#sign-in=${token}` };
      }),
  }),
  defineAction({
    ...SESSIONS,
    name: "open_console_session",
    description: "Exchange a sign-in link's token for a browser's session.",
    unlisted: true,
    input: z.object({}),
    run: (_, call) =>
      call.commit(async (tx) => {
        const { audience, run, chain } = call.caller;
        const runKey = `console:${run}`;
        if (audience !== SIGN_IN_PATH || (await findCredential(tx.db, "run_key", runKey))) {
          throw new AmbitError("unauthenticated", "This sign-in link has been used. Get another with: ambit open");
        }
        const token = newToken();
        const terms = { parent: chain[0]?.parent, note: "console session", expiresAt: tx.now + SESSION_MS };
        call.annotate({ session: await issueCredential(tx, { ...terms, runKey, token }) });
        return { token };
      }),
  }),
];
