import { z } from "zod";
import { defineAction } from "../../kernel/action.ts";
import { OPERATOR_READ, OPERATOR_RECORD } from "../../kernel/actions/common.ts";
import { publicUrl } from "../../kernel/config/server.ts";
import { nameSchema } from "../../kernel/config/settings.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clientFor, clientId, isDocumentId, type OAuthClient } from "./clients.ts";
import { openGrant } from "./grants.ts";
import { checkResource, parseAs, sign, verified } from "./protocol.ts";

const REQUEST_MS = 30 * 60_000;

const authorization = z.object({
  response_type: z.literal("code"),
  client_id: clientId,
  redirect_uri: z.string().max(2000),
  code_challenge: z.string().regex(/^[\w-]{43}$/, "Give a PKCE S256 challenge"),
  code_challenge_method: z.literal("S256"),
  state: z.string().max(2000).optional(),
  resource: z.string().max(2000).optional(),
});

type Pending = z.output<typeof authorization> & { readonly issuer: string; readonly expiresAt: number };

/**
 * Where to send the browser for consent. A bad request is never redirected, since anyone can register any address.
 * A metadata document is fetched only once a person has signed in, so a stranger cannot make the node send requests.
 */
export async function consentUrl(kernel: Kernel, issuer: string, query: unknown): Promise<string> {
  const request = parseAs("invalid_request", authorization, query);
  checkResource(request.resource, issuer);
  if (!isDocumentId(request.client_id)) await clientFor(kernel, request.client_id, request.redirect_uri);
  const pending: Pending = { ...request, issuer, expiresAt: kernel.now() + REQUEST_MS };
  return `${publicUrl(kernel)}/console/authorize?request=${sign(kernel.keys, "request", pending)}`;
}

async function open(kernel: Kernel, request: string): Promise<[Pending, OAuthClient]> {
  const pending = verified<Pending>(kernel.keys, "request", request);
  if (!pending || pending.expiresAt <= kernel.now())
    throw new AmbitError(
      "invalid_request",
      "This request is not valid, or has expired. Connect again from the client.",
    );
  return [pending, await clientFor(kernel, pending.client_id, pending.redirect_uri)];
}

const request = z.string().max(16_000).describe("From the consent page's address.");

export const consentActions = (kernel: Kernel) => [
  defineAction({
    ...OPERATOR_READ,
    name: "review_oauth_request",
    description: "Which client asks to connect over OAuth, and where its code would be sent.",
    input: z.object({ request }),
    async run({ request }) {
      const [{ client_id, redirect_uri }, { name }] = await open(kernel, request);
      const publishedBy = isDocumentId(client_id) ? new URL(client_id).host : undefined;
      return { name, publishedBy, redirect: new URL(redirect_uri).href };
    },
  }),
  defineAction({
    ...OPERATOR_RECORD,
    name: "answer_oauth_request",
    actionType: "ModifyCredentials",
    description: "Let an OAuth client become an agent, or with no agent turn it down. Gives where to send the browser.",
    input: z.object({ request, agent: nameSchema.optional() }),
    keepInput: ({ agent }) => ({ agent }),
    keepResult: ({ client }: { client: string; redirect: string }) => ({ client }),
    async run({ request, agent }, call) {
      if (agent) kernel.identity.preview(agent);
      const [pending, { name }] = await open(kernel, request);
      return call.commit(async (tx) => {
        const url = new URL(pending.redirect_uri);
        if (agent) url.searchParams.set("code", await openGrant(tx, agent, name, pending));
        else url.searchParams.set("error", "access_denied");
        if (pending.state) url.searchParams.set("state", pending.state);
        // RFC 9207: tells the client which server answered.
        url.searchParams.set("iss", pending.issuer);
        return { client: name, redirect: url.href };
      });
    },
  }),
];
