/** Whom the owner knows, and whether the owner is there. */
import { hash } from "node:crypto";
import { z } from "zod";
import { defineAction } from "../../kernel/action.ts";
import { idSchema, OPERATOR_RECORD, plainText } from "../../kernel/actions/common.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { Db } from "../../platform/store/store.ts";
import { DID_PATTERN } from "../../protocols/did.ts";
import { peers } from "../../services/peers/index.ts";
import { Records } from "../../services/records/index.ts";

const STATUSES = ["pending", "accepted", "blocked", "muted"] as const;

const details = z.object({
  status: z.enum(STATUSES),
  trustLevel: z.enum(["public", "friend", "close", "family"]),
  channels: z.array(z.strictObject({ platform: plainText(50).min(1), handle: plainText(320).min(1) })).max(32),
});
const presenceFields = z.object({
  status: z.enum(["online", "away", "busy", "dnd", "offline", "invisible"]),
  statusMessage: plainText(500),
  visibleTo: z.enum(["public", "connections", "close", "private"]),
});

type Contact = z.output<typeof details> & { id: string; contactBrokerId: string; displayName: string };
type Presence = z.output<typeof presenceFields> & { lastSeen?: string };

const contacts = new Records<Contact>("contact", "personal-contact");
const presences = new Records<Presence>("presence", "personal-presence");
const OWNER = "owner";
const UNSET: Presence = { status: "offline", statusMessage: "", visibleTo: "connections" };

export const PERSONAL_READ = { group: "personal", actionType: "Retrieve", effect: "read" } as const;

const idOf = (did: string): string => `k${hash("sha256", did).slice(0, 32)}`;
const contactWith = (db: Db, did: string): Promise<Contact | undefined> => contacts.get(db, idOf(did));

/** The node's own agents work for the owner. Anyone else is judged as the contact with their DID. */
async function seesPresence(db: Db, caller: Caller, { status, visibleTo }: Presence): Promise<boolean> {
  const outsider = caller.authorities.find(({ principal }) => principal.kind !== "agent" || principal.did);
  if (!outsider) return true;
  const contact = await contactWith(db, outsider.principal.did ?? "");
  if (status === "invisible" || visibleTo === "private" || contact?.status === "blocked") return false;
  if (visibleTo === "public") return true;
  if (!contact || contact.status === "pending") return false;
  return visibleTo === "connections" || contact.trustLevel === "close" || contact.trustLevel === "family";
}

export function contactActions(kernel: Kernel) {
  const { db } = kernel.store;
  const shown = (presence: Presence) => ({ brokerId: kernel.use(peers).did, ...presence });
  return [
    defineAction({
      ...PERSONAL_READ,
      name: "list_contacts",
      description: "The owner's contacts, with their DIDs and where to reach them.",
      input: z.object({ status: z.enum(STATUSES).optional() }),
      run: async ({ status }) =>
        (await contacts.all(db))
          .filter((contact) => contact.status === (status ?? contact.status))
          .sort((a, b) => a.displayName.localeCompare(b.displayName)),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "save_contact",
      description: "Add a contact, or change the one with this DID.",
      input: details.partial().extend({
        name: plainText(200).trim().min(1),
        did: z.string().trim().regex(DID_PATTERN, "Not a DID, such as did:web:example.org"),
      }),
      run: ({ name, did, ...given }, call) =>
        call.commit(async (tx) => {
          const fresh = { id: idOf(did), status: "accepted", trustLevel: "public" } as const;
          const earlier = (await contactWith(tx.db, did)) ?? { ...fresh, channels: [] };
          return contacts.put(tx, earlier.id, { ...earlier, ...given, contactBrokerId: did, displayName: name });
        }),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "delete_contact",
      description: "Delete a contact.",
      input: z.object({ id: idSchema }),
      run: ({ id }, call) =>
        call.commit(async (tx) => {
          await contacts.require(tx.db, id);
          await contacts.remove(tx, id);
          return { success: true, contactId: id };
        }),
    }),
    defineAction({
      ...PERSONAL_READ,
      name: "get_presence",
      description: "Whether the owner is available.",
      input: z.object({}),
      async run(_, { caller }) {
        const presence = (await presences.get(db, OWNER)) ?? UNSET;
        return shown((await seesPresence(db, caller, presence)) ? presence : UNSET);
      },
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "set_presence",
      description: "Say whether you are available, and who may know.",
      input: presenceFields.partial(),
      run: (given, call) =>
        call.commit(async (tx) => {
          const earlier = (await presences.get(tx.db, OWNER)) ?? UNSET;
          return shown(
            await presences.put(tx, OWNER, { ...earlier, ...given, lastSeen: new Date(tx.now).toISOString() }),
          );
        }),
    }),
  ];
}
