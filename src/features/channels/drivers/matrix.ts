/** Matrix over the client-server API, without end-to-end encryption. */
import { isObject } from "../../../protocols/json.ts";
import { messageOf } from "../../../protocols/problem.ts";
import { Deferral, GiveUp } from "../../../services/jobs/index.ts";
import { isTransient, retryAfterMs } from "../../../services/outbox/index.ts";
import {
  type Driver,
  type Intake,
  Misconfigured,
  patiently,
  rateLimited,
  type Surroundings,
  unlessRefused,
} from "../driver.ts";
import type { ChannelOf } from "../settings.ts";

interface RoomEvent {
  readonly type: string;
  readonly event_id: string;
  readonly sender: string;
  /** Whatever its sender wrote: no server checks its shape. */
  readonly content: Readonly<Record<string, unknown>>;
}

interface Timeline {
  readonly events?: readonly RoomEvent[];
  readonly limited?: boolean;
  readonly prev_batch?: string;
}

interface Sync {
  readonly next_batch: string;
  readonly rooms?: { readonly invite?: object; readonly join?: Record<string, { readonly timeline?: Timeline }> };
}

const POLL_MS = 30_000;
/** The field of the node's own message that names the inbox item. A reaction to that message decides it. */
const ITEM = "ambit.item";
const CONTROLS = [
  ["✅", "approve"],
  ["❌", "deny"],
] as const;
const TIMELINE = { types: ["m.room.message", "m.room.encrypted", "m.reaction"], limit: 100 };
const NONE = { types: [] };
const FILTER = JSON.stringify({
  presence: NONE,
  account_data: NONE,
  room: { timeline: TIMELINE, state: NONE, ephemeral: NONE, account_data: NONE },
});

const part = encodeURIComponent;
const textOf = (value: unknown): string | undefined => (typeof value === "string" ? value : undefined);

export function matrixDriver({ homeserver, token }: ChannelOf<"matrix">, { network, now }: Surroundings): Driver {
  async function call<T>(method: string, path: string, signal?: AbortSignal, body?: object): Promise<T> {
    const reply = await network.request(`${homeserver.replace(/\/$/, "")}/_matrix/client/v3/${path}`, {
      method,
      signal,
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
      body: body && JSON.stringify(body),
      operatorChosen: true,
      timeoutMs: 2 * POLL_MS,
    });
    const isJson = reply.headers["content-type"]?.includes("json");
    const answer = (isJson ? JSON.parse(reply.body.toString()) : {}) as T & {
      errcode?: string;
      retry_after_ms?: number;
    };
    const reason = answer.errcode ?? `HTTP ${reply.status}`;
    if (reply.status === 429)
      throw rateLimited(retryAfterMs(reply.headers["retry-after"], now()) || answer.retry_after_ms);
    if (isTransient(reply.status)) throw new Error(`The homeserver failed (${reason}).`);
    if (reply.status === 401)
      throw new Misconfigured(
        `The homeserver refused the token (${reason}). Log in for a new one, then: ambit secret set NAME`,
      );
    if (!isJson)
      throw new Misconfigured(`${homeserver} is not a homeserver. Use the base_url in its /.well-known/matrix/client.`);
    if (reply.status !== 200) throw new GiveUp(`The homeserver refused the request (${reason}).`);
    return answer;
  }

  const read = <T>(path: string, signal: AbortSignal): Promise<T> => patiently(() => call("GET", path, signal), signal);

  /** The homeserver drops a repeat of a transaction id. */
  const put = (room: string, type: string, transaction: string, content: object, signal?: AbortSignal) =>
    call<{ event_id: string }>("PUT", `rooms/${part(room)}/send/${type}/${part(transaction)}`, signal, content);

  async function isDirect(room: string, signal?: AbortSignal): Promise<boolean> {
    const { joined } = await call<{ joined: object }>("GET", `rooms/${part(room)}/joined_members`, signal);
    return Object.keys(joined).length <= 2;
  }

  async function take(
    intake: Intake,
    self: string,
    room: string,
    event: RoomEvent,
    signal: AbortSignal,
  ): Promise<void> {
    const { type, event_id: id, sender: account, content } = event;
    const relation = isObject(content["m.relates_to"]) ? content["m.relates_to"] : {};
    const related = textOf(relation.event_id);
    if (account === self) return;
    if (type === "m.room.encrypted")
      return intake.problem(`The room ${room} is encrypted, so the node cannot read it. Use one without encryption.`);
    if (type === "m.reaction") {
      const verdict = CONTROLS.find(([key]) => textOf(relation.key)?.startsWith(key))?.[1];
      if (!verdict || !related) return;
      const target = await read<RoomEvent>(`rooms/${part(room)}/event/${part(related)}`, signal);
      const item = target.sender === self && textOf(target.content[ITEM]);
      const result = item ? await intake.press({ account, item, verdict }) : undefined;
      if (!result?.linked) return;
      const answer = { msgtype: "m.notice", body: result.answer, "m.mentions": {} };
      // The decision stands whether or not it can be confirmed.
      return void (await put(room, "m.room.message", id, answer, signal).catch(() => {}));
    }
    // Bots write m.notice, which must never be answered. An edit is not a new message.
    const body = content.msgtype === "m.text" && relation.rel_type !== "m.replace" && textOf(content.body);
    if (!body) return;
    const direct = await patiently(() => isDirect(room, signal), signal);
    if (!direct && !JSON.stringify([content["m.mentions"], body]).includes(self)) return;
    const thread = relation.rel_type === "m.thread" ? related : undefined;
    const text = relation["m.in_reply_to"] ? body.replace(/^(> .*\n)+\n/, "") : body;
    await intake.message({ id, account, proven: true, direct, place: { room, thread, replyTo: id }, text });
  }

  /** Anyone can invite the node to a room on a server that never answers. */
  async function join(intake: Intake, room: string, signal: AbortSignal): Promise<void> {
    await call("POST", `rooms/${part(room)}/join`, signal, {}).catch((error: unknown) => {
      if (error instanceof Deferral || signal.aborted) throw error;
      return intake.problem(`The node could not join ${room}. Invite it again. ${messageOf(error)}`);
    });
  }

  /** The events that a `limited` timeline left out, oldest first. */
  async function gap(room: string, since: string, until: string, signal: AbortSignal): Promise<RoomEvent[]> {
    const events: RoomEvent[] = [];
    for (let from: string | undefined = until; from; ) {
      const query = new URLSearchParams({ dir: "b", from, to: since, limit: "100", filter: JSON.stringify(TIMELINE) });
      const page: { chunk: RoomEvent[]; end?: string } = await read(`rooms/${part(room)}/messages?${query}`, signal);
      events.push(...page.chunk);
      from = page.end === from ? undefined : page.end;
    }
    return events.reverse();
  }

  return {
    async listen(intake, signal) {
      const { user_id: self } = await call<{ user_id: string }>("GET", "account/whoami", signal);
      let since = (await intake.cursors()).get(self);
      for (let first = true; ; first = false) {
        const query = new URLSearchParams({
          filter: FILTER,
          timeout: `${first ? 0 : POLL_MS}`,
          ...(since && { since }),
        });
        const { next_batch, rooms } = await call<Sync>("GET", `sync?${query}`, signal);
        for (const room of Object.keys(rooms?.invite ?? {})) await join(intake, room, signal);
        // The very first sync holds history from before the channel was added.
        for (const [room, { timeline = {} }] of Object.entries((since && rooms?.join) || {})) {
          const { limited, prev_batch, events = [] } = timeline;
          const missed =
            limited && since && prev_batch && (await gap(room, since, prev_batch, signal).catch(unlessRefused));
          for (const event of [...(missed || []), ...events])
            await take(intake, self, room, event, signal).catch(unlessRefused);
        }
        if (next_batch !== since) await intake.advance(self, next_batch);
        since = next_batch;
        if (first) await intake.connected(self);
      }
    },

    async send({ id, place: { room, thread, replyTo = thread }, text, item }, signal) {
      // A request shows the call's arguments, and others may have joined since the room was linked.
      if (item && !(await isDirect(room, signal)))
        throw new GiveUp(`Others have joined ${room}, so requests no longer go there. Link a room of two again.`);
      const inThread = {
        rel_type: "m.thread",
        event_id: thread,
        is_falling_back: true,
        "m.in_reply_to": { event_id: replyTo },
      };
      const content = {
        // A notice raises no notification, which a request for a decision needs.
        msgtype: item ? "m.text" : "m.notice",
        body: item ? `${text}\nReact with ✅ to approve or ❌ to deny.` : text,
        // Even when empty, this field turns off mentions by words in the body, such as @room.
        "m.mentions": {},
        "m.relates_to": thread && inThread,
        [ITEM]: item,
      };
      const { event_id } = await put(room, "m.room.message", id, content, signal);
      for (const [key, verdict] of item ? CONTROLS : []) {
        const reaction = { "m.relates_to": { rel_type: "m.annotation", event_id, key } };
        await put(room, "m.reaction", `${id}-${verdict}`, reaction, signal).catch(unlessRefused);
      }
    },
  };
}
