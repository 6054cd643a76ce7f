import { standIn } from "./stand-in.ts";

const escaped = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** The Web API and Socket Mode. Events that come with no socket open are only in history, which has pages of two. */
export async function slack() {
  const history = [];
  let [socket, envelopes] = [undefined, 0];
  const ok = (fields) => [200, { ok: true, ...fields }];
  const refused = (error) => [200, { ok: false, error }];
  const push = (type, payload) => socket?.send(JSON.stringify({ envelope_id: `e${++envelopes}`, type, payload }));
  const deliver = (event) => push("events_api", { type: "event_callback", event });
  const pageOf = (name, all, cursor = 0) => {
    const end = Number(cursor) + 2;
    const next_cursor = end < all.length ? String(end) : "";
    return ok({ [name]: all.slice(end - 2, end), response_metadata: { next_cursor } });
  };
  const tooMany = [429, { ok: false, error: "ratelimited" }, { "retry-after": "1" }];
  const record = (fields) => {
    const ts = `${Math.ceil(Date.now() / 1000)}.${String(history.length + 1).padStart(6, "0")}`;
    const message = { type: "message", ts, ...fields };
    const parent = history.find((each) => each.ts === fields.thread_ts);
    if (parent) Object.assign(parent, { thread_ts: parent.ts, latest_reply: ts });
    history.push(message);
    if (!service.silent) deliver(message);
    return message;
  };
  const methods = {
    "auth.test": () => ok({ user_id: "UNODE", user: "ambit", team: "Test" }),
    "apps.connections.open": () => ok({ url: service.url.replace("http", "ws") }),
    "users.conversations"({ cursor }) {
      const rooms = [...new Set(history.map(({ channel }) => channel))];
      return pageOf(
        "channels",
        rooms.map((id) => ({ id, is_im: id.startsWith("D") })),
        cursor,
      );
    },
    "conversations.history"({ channel, oldest = "", cursor }) {
      if (service.limitsRead()) return tooMany;
      const topLevel = history.filter(({ ts, thread_ts = ts }) => thread_ts === ts);
      return pageOf(
        "messages",
        topLevel.filter((each) => each.channel === channel && each.ts > oldest).reverse(),
        cursor,
      );
    },
    "conversations.replies": ({ ts, oldest = "", cursor }) =>
      pageOf(
        "messages",
        history.filter((each) => each.thread_ts === ts && (each.ts === ts || each.ts > oldest)),
        cursor,
      ),
    "chat.postEphemeral": () => ok(),
    "chat.postMessage"(body) {
      const fault = service.fault(tooMany);
      if (fault) return fault;
      if (body.channel === "CGONE") return refused("channel_not_found");
      const blocks = JSON.parse(body.blocks ?? "[]");
      const text = blocks[0]?.text.text ?? body.text;
      if (text.length > 3000) return refused("invalid_blocks");
      service.sent.push({ room: body.channel, text, thread: body.thread_ts, raw: { ...body, blocks } });
      const { channel, thread_ts } = body;
      const posted = record({ channel, channel_type: "im", user: "UNODE", bot_id: "B1", text, blocks, thread_ts });
      return service.afterPost?.() ?? ok(posted);
    },
  };
  const service = await standIn(
    ({ path, token, body }) => {
      const method = path.split("/").at(-1);
      const wanted = method === "apps.connections.open" ? "xapp-made-up" : "xoxb-made-up";
      return token === wanted ? methods[method](body) : refused("invalid_auth");
    },
    (opened) => {
      socket = opened;
      opened.on("message", (data) => service.acknowledged.push(JSON.parse(data).envelope_id));
      opened.send(JSON.stringify({ type: "hello", num_connections: 1 }));
    },
  );
  return Object.assign(service, {
    config: { type: "slack", botToken: "${TOKEN}", appToken: "xapp-made-up", apiUrl: `${service.url}/api/` },
    token: "xoxb-made-up",
    owner: "UOWNER",
    stranger: "UOTHER",
    missingRoom: "CGONE",
    acknowledged: [],
    /** While set, events reach only history. */
    silent: false,
    roomOf: (user) => `D${user}`,
    say: (user, text, more) => record({ channel: `D${user}`, channel_type: "im", user, text: escaped(text), ...more }),
    sayInGroup: (user, text, more) =>
      record({ type: "app_mention", channel: "CGROUP", user, text: `<@UNODE> ${text}`, ...more }),
    sayAutomatically: (user, text) => service.say(user, text, { bot_id: "B2" }),
    redeliver: deliver,
    press(user, { room, raw }, verdict) {
      const button = raw.blocks[1].elements.find(({ action_id }) => action_id === verdict);
      push("interactive", { type: "block_actions", user: { id: user }, channel: { id: room }, actions: [button] });
    },
    hasControls: ({ raw }) => raw.blocks[1]?.type === "actions",
    isInert: ({ raw }) => raw.blocks[0].text.type === "plain_text" && !/[<>]/.test(raw.text) && raw.mrkdwn === "false",
  });
}
