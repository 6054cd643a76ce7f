import { z } from "zod";
import { AmbitError } from "../../protocols/problem.ts";
import { peerDid, peerUrl } from "./peer.ts";

const PREFIX = "ambit-invite-";
const schema = z.object({ url: peerUrl, did: peerDid, token: z.string().regex(/^[\w-]{1,100}$/) });

export type Invitation = z.output<typeof schema>;

export function encodeInvitation(invitation: Invitation): string {
  return PREFIX + Buffer.from(JSON.stringify(invitation)).toString("base64url");
}

/** Takes a code as it arrives by mail or chat: wrapped, quoted or with spaces around it. */
export function decodeInvitation(code: string): Invitation {
  try {
    return schema.parse(
      JSON.parse(Buffer.from(code.replace(/[^\w-]/g, "").slice(PREFIX.length), "base64url").toString()),
    );
  } catch (cause) {
    throw new AmbitError("bad_invitation", `That is not a whole invitation. One starts with ${PREFIX}`, { cause });
  }
}
