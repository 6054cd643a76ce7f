import { z } from "zod";
import { defineSettings } from "../../kernel/config/settings.ts";
import { peerUrl } from "./address.ts";
import { peerDid, peerName, termsShape } from "./peer.ts";

const peer = z.strictObject({
  url: peerUrl.optional(),
  token: z.string().min(1).optional().describe("The bearer token that the peer issued to this node."),
  did: peerDid.optional().describe("The peer's key. With one, requests both ways are signed."),
  ...termsShape,
});

export const peerSettings = defineSettings(
  { peers: z.record(peerName, peer).default({}) },
  {
    validate({ peers }, validation) {
      const dids = new Set<string>();
      for (const [name, { url, did, roles, bridges }] of Object.entries(peers)) {
        if (!url && !did) validation.problem(["peers", name], "A peer needs a url, a did or both.");
        if (did && dids.has(did)) validation.problem(["peers", name, "did"], "Another peer has this did.");
        if (did) dids.add(did);
        validation.knownRoles(["peers", name, "roles"], roles);
        for (const [at, bridge] of bridges.entries())
          validation.knownRoles(["peers", name, "bridges", at, "roles"], bridge.roles);
      }
    },
  },
);
