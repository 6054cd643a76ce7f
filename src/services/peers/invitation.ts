import { z } from "zod";
import { AmbitError } from "../../protocols/problem.ts";
import { peerUrl } from "./address.ts";
import { peerDid } from "./peer.ts";

const PREFIX = "ambit-invite-";
const schema = z.object({ url: peerUrl, did: peerDid, token: z.string().regex(/^[\w-]{1,100}$/) });

export type Invitation = z.output<typeof schema>;

export function encodeInvitation(invitation: Invitation): string {
  return PREFIX + Buffer.from(JSON.stringify(invitation)).toString("base64url");
}

/** Takes a code as it arrives by mail or chat: wrapped, quoted, or with the words around it. */
export function decodeInvitation(code: string): Invitation {
  const letters = code.replace(/[^\w-]/g, "");
  const decoded = Buffer.from(letters.slice(letters.indexOf(PREFIX) + PREFIX.length), "base64url").toString();
  try {
    return schema.parse(JSON.parse(decoded.slice(0, decoded.indexOf('"}') + 2)));
  } catch (cause) {
    const message = letters.includes(PREFIX)
      ? "The invitation was cut short or changed on the way. Have it sent again, as plain text."
      : `That is not an invitation. One starts with ${PREFIX}`;
    throw new AmbitError("bad_invitation", message, { cause });
  }
}
