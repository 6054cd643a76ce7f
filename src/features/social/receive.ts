/** What a letter from another node does here. */
import { hash } from "node:crypto";
import { defineAction } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { hashToken } from "../../kernel/identity/credentials.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { shortId } from "../../platform/ids.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { fingerprintOf } from "../../services/peers/peer.ts";
import { type Connections, isLive, REQUEST, requestKey } from "./connections.ts";
import { envelopeSchema, type Letter, REQUEST_LIFE_MS } from "./letters.ts";
import { notify } from "./notifications.ts";
import { type Connection, iso, stored } from "./records.ts";

const MAX_WAITING = 100;

const awaitsAnswer = (known: Connection | undefined): boolean =>
  known?.state === "requested" && known.direction === "outgoing";

function incoming({ now }: Tx, { card, name, at }: Letter): Connection {
  const from = { brokerId: card.did, name, endpoint: card.url, heardAt: at };
  return { id: shortId(), ...from, direction: "incoming", state: "requested", createdAt: iso(now) };
}

const tell = (tx: Tx, { name, card }: Letter, type: string, what: string, body = ""): Promise<void> =>
  notify(tx, { type, title: `${name} ${what}`, body, from: card.did });

export function receivingActions(kernel: Kernel, connections: Connections) {
  async function accepted(tx: Tx, letter: Letter, known: Connection): Promise<true> {
    const { name, at: heardAt, card } = letter;
    await connections.establish(tx, { ...known, name, heardAt }, card, known.offered ?? []);
    await tell(tx, letter, "connection_accepted", "is now connected");
    return true;
  }

  async function request(tx: Tx, letter: Letter, known: Connection | undefined, said: Partial<Connection>) {
    if (isLive(known)) return true;
    if (known && awaitsAnswer(known)) return accepted(tx, letter, known);
    if (!(await connections.profile(tx.db)).acceptsRequests)
      throw new AmbitError("forbidden", "This node takes no connection requests. Ask its owner for an invite.");
    // A blocked node is answered as any other, so it cannot tell.
    if (known?.state === "blocked" || known?.state === "requested" || letter.at <= (known?.heardAt ?? 0)) return false;
    const waiting = tx.db.selectFrom("inbox").select("id").where("status", "=", "pending").where("kind", "=", REQUEST);
    if ((await waiting.execute()).length >= MAX_WAITING)
      throw new AmbitError("too_many_requests", "Too many requests wait here. Try again later.", { status: 429 });
    const { card, name } = letter;
    const expiresAt = tx.now + REQUEST_LIFE_MS;
    await connections.save(tx, { ...incoming(tx, letter), ...said, card, expiresAt: iso(expiresAt) });
    await kernel.inbox.raise(tx, {
      kind: REQUEST,
      key: requestKey(card.did),
      agent: "anonymous",
      action: "accept_connection",
      input: { name, brokerId: card.did, endpoint: card.url, fingerprint: fingerprintOf(card.did, card.to), ...said },
      reasons: [{ rule: REQUEST, message: "Another node asks to connect. Approving gives it no role here." }],
      data: card.did,
      expiresAt,
    });
    await tell(tx, letter, "connection_request", "asks to connect", said.message);
    return false;
  }

  /** Steps are serial, so the count cannot be raced. A node that is already connected spends no use. */
  async function useInvite(tx: Tx, letter: Letter, known: Connection | undefined, token: string): Promise<true> {
    const invite = await stored.invites.get(tx.db, hashToken(token));
    if (invite && isLive(known)) return true;
    const open = invite && invite.usedBy.length < invite.maxUses && invite.expiresAt > iso(tx.now);
    const { card } = letter;
    if (!open || known?.state === "blocked" || invite.usedBy.includes(card.did))
      throw new AmbitError("bad_invitation", "The invite is used up, expired or withdrawn. Ask for another.");
    await stored.invites.put(tx, hashToken(token), { ...invite, usedBy: [...invite.usedBy, card.did] });
    await connections.establish(tx, incoming(tx, letter), card, invite.grantedPermissions);
    await tell(tx, letter, "invite_used", "used your invite");
    return true;
  }

  /** Gives whether the sender asked to connect, and now is. */
  async function receive(tx: Tx, letter: Letter): Promise<boolean> {
    const { content, card, at } = letter;
    const [known] = await connections.list(tx.db, card.did);
    if (content.type === "invite") return useInvite(tx, letter, known, content.token);
    if (content.type === "request") {
      const { message, requestedPermissions } = content;
      return request(tx, letter, known, { message, requestedPermissions });
    }
    if (!known || !(isLive(known) || known.state === "requested"))
      throw new AmbitError("not_found", "There is no connection that this letter could be about.");
    if (content.type === "group") {
      const news = { type: "group", title: content.title, body: `From ${known.name}`, from: card.did };
      if (known.state === "accepted") await notify(tx, news, hash("sha256", `${card.did} ${content.id}`));
    } else if (at <= (known.heardAt ?? 0)) return false;
    else if (content.type === "accept") {
      if (awaitsAnswer(known)) await accepted(tx, letter, known);
    } else if (content.type === "remove" || awaitsAnswer(known)) {
      const [state, what] =
        content.type === "remove"
          ? (["removed", "ended the connection"] as const)
          : (["rejected", "declined to connect"] as const);
      await connections.end(tx, { ...known, heardAt: at }, state);
      if (known.state !== "muted") await tell(tx, letter, `connection_${state}`, what);
    }
    return false;
  }

  return [
    defineAction({
      name: "receive_letter",
      group: "peers",
      actionType: "Observe",
      effect: "record",
      unlisted: true,
      description: "Take another node's signed request, answer or use of an invite.",
      offeredTo: (caller) => caller.kind === "anonymous",
      input: envelopeSchema,
      keepInput: () => ({}),
      keepResult: () => ({}),
      async run(envelope, call) {
        const letter = connections.letters.open(envelope);
        call.annotate({ from: letter.card.did, letter: letter.content.type });
        const card = await connections.peers.cards.own(letter.card.did);
        return call.commit(async (tx) => ((await receive(tx, letter)) ? { card } : {}));
      },
    }),
  ];
}
