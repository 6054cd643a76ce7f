import { standIn } from "./stand-in.ts";

const SELF = { id: "900", username: "ambit", bot: true };
const TOKEN = "discord-made-up";

/** REST v10 and the gateway, with resumption: a session keeps its events, and replays those after `seq`. */
export async function discord() {
  const history = [];
  let [socket, events] = [];
  const dispatch = (t, d) => {
    events?.push(JSON.stringify({ op: 0, s: events.length + 1, t, d }));
    socket?.send(events.at(-1));
  };
  const record = (fields) => {
    const id = String((BigInt(Date.now() + 1 - 1_420_070_400_000) << 22n) + BigInt(history.length));
    const message = { id, type: 0, mentions: [], ...fields };
    history.push(message);
    dispatch("MESSAGE_CREATE", message);
    return message;
  };
  const roomsAmong = (ids) =>
    ids.map((id) => ({ id, last_message_id: history.findLast(({ channel_id }) => channel_id === id)?.id ?? null }));
  const gateway = () => service.url.replace("http", "ws");
  const service = await standIn(
    ({ method, path, query, token, body }) => {
      if (path.startsWith("/api/v10/interactions/"))
        return [service.sent.push({ text: body.data.content, raw: body.data }) && 204];
      if (token !== TOKEN) return [401, { code: 0, message: "401: Unauthorized" }];
      const session_start_limit = { total: 1000, remaining: 1000, reset_after: 1000, max_concurrency: 1 };
      if (path === "/api/v10/gateway/bot") return [200, { url: gateway(), shards: 1, session_start_limit }];
      if (path === "/api/v10/guilds/6/channels") return [200, roomsAmong(["5", "50"])];
      if (path === "/api/v10/guilds/6/threads/active") return [200, { threads: roomsAmong(["51"]), members: [] }];
      const room = path.split("/")[4];
      if (room === "404") return [404, { code: 10003, message: "Unknown Channel" }];
      const newer = history.filter(
        ({ channel_id, id }) => channel_id === room && BigInt(id) > BigInt(query.after ?? 0),
      );
      const tooMany = [429, { retry_after: 1, global: false }, { "retry-after": "1", "x-ratelimit-scope": "user" }];
      if (method === "GET")
        return service.limitsRead() ? tooMany : [200, newer.slice(0, Number(query.limit)).reverse()];
      const fault = service.fault(tooMany);
      if (fault) return fault;
      if (body.content.length > 2000 || body.nonce.length > 25)
        return [400, { code: 50035, message: "Invalid Form Body" }];
      const text = body.content.replace(/\\(\W|_)/g, "$1");
      if (!service.sent.some(({ raw }) => raw.nonce === body.nonce)) service.sent.push({ room, text, raw: body });
      return [200, record({ channel_id: room, author: SELF, content: body.content })];
    },
    (opened) => {
      opened.send(JSON.stringify({ op: 10, d: { heartbeat_interval: 41_250 } }));
      opened.on("message", (data) => {
        const { op, d } = JSON.parse(data);
        if (op === 1) return opened.send(JSON.stringify({ op: 11 }));
        if (d.token !== TOKEN) return opened.close(4004);
        socket = opened;
        if (op === 6) {
          for (const event of events.slice(d.seq)) opened.send(event);
          return dispatch("RESUMED", {});
        }
        events = [];
        dispatch("READY", { user: SELF, session_id: "s", resume_gateway_url: gateway(), guilds: [{ id: "6" }] });
      });
    },
  );
  return Object.assign(service, {
    config: { type: "discord", token: "${TOKEN}", apiUrl: `${service.url}/api` },
    token: TOKEN,
    owner: "11",
    stranger: "22",
    missingRoom: "404",
    roomOf: (id) => `7${id}`,
    say: (id, content, more) => record({ channel_id: `7${id}`, author: { id }, content, ...more }),
    sayInGroup: (id, text, channel_id = "5") =>
      service.say(id, `<@900> ${text}`, { channel_id, guild_id: "6", mentions: [SELF] }),
    sayAutomatically: (id, text) => service.say(id, text, { author: { id, bot: true } }),
    redeliver: (message) => dispatch("MESSAGE_CREATE", message),
    press(id, { raw }, verdict) {
      const { custom_id } = raw.components[0].components.find(({ label }) => label.toLowerCase() === verdict);
      dispatch("INTERACTION_CREATE", { id: "1", token: "t", type: 3, user: { id }, data: { custom_id } });
    },
    hasControls: ({ raw }) => raw.components !== undefined,
    isInert: ({ raw }) => raw.allowed_mentions.parse.length === 0 && !/[*<[`@]/.test(raw.content.replace(/\\./g, "")),
  });
}
