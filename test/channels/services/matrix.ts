import { EventEmitter, once } from "node:events";
import { standIn } from "./stand-in.ts";

const SELF = "@ambit:example.org";
const TOKEN = "matrix-made-up";
const GROUP = "!group:example.org";

/** The client-server API. A sync gives a room's last two events, so that more than that leaves a gap to page through. */
export async function matrix() {
  const [events, joined, transactions] = [[], new Set(), new Map()];
  const news = new EventEmitter();
  const append = (event) => {
    events.push(event);
    news.emit("event");
    return event;
  };
  const record = (room, sender, type, content) =>
    append({ room, sender, type, content, event_id: `$${events.length}` });
  const between = (room, from, to) =>
    events
      .map((event, at) => ({ ...event, at }))
      .filter((each) => each.room === room && each.at >= from && each.at < to);

  async function sync({ since = 0, timeout }) {
    const rooms = [...new Set(events.map(({ room }) => room))];
    const fresh = [...joined].filter((room) => !service.synced.has(room));
    if (Number(since) === events.length && fresh.length === 0 && timeout > 0)
      return once(news, "event").then(() => sync({ since }));
    const [invite, join] = [{}, {}];
    for (const room of rooms) {
      const all = between(room, fresh.includes(room) ? 0 : Number(since), events.length);
      const timeline = { events: all.slice(-2), limited: all.length > 2, prev_batch: String(all.at(-2)?.at) };
      if (joined.has(room)) join[room] = { timeline };
      else invite[room] = {};
    }
    for (const room of fresh) service.synced.add(room);
    return [200, { next_batch: String(events.length), rooms: { invite, join } }];
  }

  function send(room, type, transaction, body) {
    const fault = service.fault([429, { errcode: "M_LIMIT_EXCEEDED", retry_after_ms: 1000 }]);
    if (fault) return fault;
    if (!joined.has(room)) return [403, { errcode: "M_FORBIDDEN" }];
    if (!transactions.has(transaction)) {
      const { event_id } = record(room, SELF, type, body);
      transactions.set(transaction, { event_id });
      if (type === "m.room.message") service.sent.push({ room, text: body.body, raw: body, event_id });
    }
    return [200, transactions.get(transaction)];
  }

  const service = await standIn(({ path, query, token, body }) => {
    if (token !== TOKEN) return [401, { errcode: "M_UNKNOWN_TOKEN" }];
    const [first, room, verb, ...rest] = path.replace("/_matrix/client/v3/", "").split("/");
    if (first === "account") return [200, { user_id: SELF }];
    if (first === "sync") return sync(query);
    if (verb === "send") return send(room, ...rest, body);
    if (verb === "event") return [200, events.find(({ event_id }) => event_id === rest[0])];
    if (verb === "joined_members")
      return [200, { joined: { [SELF]: {}, a: {}, ...((room === GROUP || service.crowded) && { b: {} }) } }];
    if (verb === "join") return [200, { room_id: joined.add(room) && room }];
    const chunk = between(room, Number(query.to), Number(query.from)).reverse().slice(0, 2);
    return [200, { chunk, end: chunk.length > 0 ? String(chunk.at(-1).at) : undefined }];
  });
  const message = (room, sender, content) => record(room, sender, "m.room.message", { msgtype: "m.text", ...content });
  return Object.assign(service, {
    config: { type: "matrix", homeserver: service.url, token: "${TOKEN}" },
    token: TOKEN,
    owner: "@owner:example.org",
    stranger: "@other:example.org",
    missingRoom: "!gone:example.org",
    synced: new Set(),
    record,
    roomOf: (user) => `!${user.slice(1)}`,
    say: (user, body, more) => message(service.roomOf(user), user, { body, ...more }),
    sayInGroup: (user, body) => message(GROUP, user, { body, "m.mentions": { user_ids: [SELF] } }),
    sayAutomatically: (user, body) => service.say(user, body, { msgtype: "m.notice" }),
    redeliver: append,
    press(user, { room, event_id }, verdict) {
      const key = verdict === "approve" ? "✅" : "❌";
      record(room, user, "m.reaction", { "m.relates_to": { rel_type: "m.annotation", event_id, key } });
    },
    hasControls: ({ raw }) => "ambit.item" in raw,
    isInert: ({ raw }) => !raw.formatted_body && Object.keys(raw["m.mentions"]).length === 0,
  });
}
