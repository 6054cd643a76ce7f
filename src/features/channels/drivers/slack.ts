/** Slack over Socket Mode. The libraries' own retries are off: the outbox and the listening job do that durably. */
import { SocketModeClient } from "@slack/socket-mode";
import {
  type Logger,
  LogLevel,
  type WebAPICallResult,
  WebAPIPlatformError,
  WebAPIRateLimitedError,
  WebClient,
  type WebClientOptions,
} from "@slack/web-api";
import { clip } from "../../../protocols/text.ts";
import { GiveUp } from "../../../services/jobs/index.ts";
import {
  type Driver,
  type Intake,
  Misconfigured,
  type Place,
  patiently,
  rateLimited,
  Session,
  type Surroundings,
  unlessRefused,
} from "../driver.ts";
import type { ChannelOf } from "../settings.ts";

interface Message {
  readonly type?: string;
  readonly subtype?: string;
  readonly channel_type?: string;
  readonly user?: string;
  readonly bot_id?: string;
  readonly text?: string;
  readonly ts?: string;
  readonly thread_ts?: string;
  readonly latest_reply?: string;
  readonly blocks?: readonly { readonly block_id?: string }[];
}

interface Envelope {
  ack(): Promise<void>;
  readonly body: {
    readonly type?: string;
    readonly event?: Message & { readonly channel: string };
    readonly user?: { readonly id: string };
    readonly channel?: { readonly id: string };
    readonly actions?: readonly { readonly action_id: string; readonly value: string }[];
  };
}

const BAD_TOKEN = /^(invalid_auth|not_authed|account_inactive|token_(revoked|expired)|not_allowed_token_type)$/;
const TRANSIENT = /^(internal_error|fatal_error|service_unavailable|request_timeout|team_added_to_org)$/;
const WRITTEN_BY_PEOPLE = new Set([undefined, "file_share", "thread_broadcast", "me_message"]);

/** The cursor that holds when the channel was added. What was said before then is left alone. */
const ADDED = "added";
/** History lists a thread under its first message, so catching up looks this far back for threads with new replies. */
const THREAD_AGE_SECONDS = 7 * 86_400;

/** An older thread is asked for by name if the node was spoken to in it: this many for a room, the latest first. */
const OLD_THREADS = 20;

const ignore = (): void => {};
/** Failures arrive as errors. The default logger would also print them. */
const logger: Logger = {
  ...{ debug: ignore, info: ignore, warn: ignore, error: ignore, setLevel: ignore, setName: ignore },
  getLevel: () => LogLevel.ERROR,
};

const escaped = (text: string): string => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const unescaped = (text: string): string =>
  text.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");
const plain = (text: string) => ({ type: "plain_text", text, emoji: false }) as const;

/** The threads of a room that the node has been spoken to in, the most recently used first. */
function threadsIn(room: string, cursors: ReadonlyMap<string, string>): string[] {
  const known = [...cursors].filter(([stream]) => stream.startsWith(`${room} `));
  return known.sort(([, a], [, b]) => Number(b) - Number(a)).map(([stream]) => stream.slice(room.length + 1));
}

/** Gives a handler that throws a library's error again as ours. */
const explained =
  (token: "botToken" | "appToken") =>
  (error: unknown): never => {
    if (error instanceof WebAPIRateLimitedError) throw rateLimited(error.retryAfter * 1000);
    if (!(error instanceof WebAPIPlatformError) || TRANSIENT.test(error.data.error)) throw error;
    const code = error.data.error;
    if (/^rate_?limited$/.test(code)) throw rateLimited();
    const page = token === "botToken" ? "OAuth & Permissions" : "Basic Information";
    if (BAD_TOKEN.test(code))
      throw new Misconfigured(
        `Slack refused ${token} (${code}). Copy it from the app's ${page} page, then: ambit secret set NAME`,
      );
    if (code === "missing_scope")
      throw new Misconfigured(`${token} lacks a scope. Add those in docs/channels/slack.md on the app's ${page} page.`);
    throw new GiveUp(`Slack refused the request (${code}).`);
  };

export function slackDriver({ botToken, appToken, apiUrl }: ChannelOf<"slack">, { now }: Surroundings): Driver {
  const options = (): WebClientOptions => ({
    slackApiUrl: apiUrl,
    retryConfig: { retries: 0 },
    rejectRateLimitedCalls: true,
    timeout: 30_000,
  });
  const web = new WebClient(botToken, { ...options(), logger });
  const asBot = explained("botToken");

  async function take(intake: Intake, self: string, room: string, direct: boolean, message: Message): Promise<void> {
    const { user, bot_id, subtype, ts, thread_ts, text = "" } = message;
    if (!ts || !user || user === self || user === "USLACKBOT" || bot_id || !WRITTEN_BY_PEOPLE.has(subtype)) return;
    await intake.message({
      id: ts,
      account: user,
      proven: true,
      direct,
      // In history, a message that has been answered names itself as its thread.
      place: { room, thread: direct && (thread_ts ?? ts) === ts ? undefined : (thread_ts ?? ts) },
      text: unescaped(text.replaceAll(`<@${self}>`, "")).trim(),
    });
    await intake.advance(room, ts);
    const thread = direct ? thread_ts : (thread_ts ?? ts);
    if (thread) await intake.advance(`${room} ${thread}`, ts);
  }

  async function allPages<Page extends WebAPICallResult>(
    read: (paging: { cursor?: string; limit: number }) => Promise<Page>,
    signal: AbortSignal,
  ): Promise<Page[]> {
    const pages: Page[] = [];
    let cursor: string | undefined;
    do {
      const page = await patiently(() => read({ cursor, limit: 200 }).catch(asBot), signal).catch(unlessRefused);
      if (page) pages.push(page);
      cursor = page?.response_metadata?.next_cursor;
    } while (cursor);
    return pages;
  }

  /** What was said in a room and its threads after `last`, oldest first. */
  async function saidAfter(
    channel: string,
    last: string,
    known: readonly string[],
    signal: AbortSignal,
  ): Promise<Message[]> {
    const oldest = String(Number.parseInt(last, 10) - THREAD_AGE_SECONDS);
    const history = await allPages((paging) => web.conversations.history({ channel, oldest, ...paging }), signal);
    const said: Message[] = history.flatMap(({ messages = [] }) => messages);
    const recent = said.filter(({ latest_reply = "" }) => latest_reply > last).map(({ ts = "" }) => ts);
    for (const ts of [...recent, ...known.filter((thread) => thread < oldest).slice(0, OLD_THREADS)]) {
      const thread = await allPages(
        (paging) => web.conversations.replies({ channel, ts, oldest: last, ...paging }),
        signal,
      );
      said.push(...thread.flatMap(({ messages = [] }) => messages.filter((reply) => reply.ts !== ts)));
    }
    return said.filter(({ ts = "" }) => ts > last).sort((a, b) => Number(a.ts) - Number(b.ts));
  }

  /** Slack repeats an unacknowledged event for only a few minutes, so each room that the app is in is also read from history. */
  async function catchUp(intake: Intake, self: string, signal: AbortSignal): Promise<void> {
    const cursors = await intake.cursors();
    const added = cursors.get(ADDED);
    const types = "im,public_channel,private_channel";
    const rooms = await allPages(
      (paging) => web.users.conversations({ types, exclude_archived: true, ...paging }),
      signal,
    );
    if (!added) return intake.advance(ADDED, (now() / 1000).toFixed(6));
    for (const { id = "", is_im: direct = false } of rooms.flatMap(({ channels = [] }) => channels)) {
      const said = await saidAfter(id, cursors.get(id) ?? added, threadsIn(id, cursors), signal);
      for (const message of said)
        if (direct || message.text?.includes(`<@${self}>`)) await take(intake, self, id, direct, message);
      const newest = said.at(-1)?.ts;
      if (newest) await intake.advance(id, newest);
    }
  }

  /** Slack has no key that makes a post happen once, so each carries its id, which is looked for before a repeat. */
  async function wasPosted(id: string, { room: channel, thread }: Place): Promise<boolean> {
    const read = thread
      ? web.conversations.replies({ channel, ts: thread, limit: 999 })
      : web.conversations.history({ channel, limit: 200 });
    const messages: readonly Message[] = (await read.catch(asBot).catch(unlessRefused))?.messages ?? [];
    return messages.some(({ blocks }) => blocks?.[0]?.block_id === id);
  }

  async function handle(intake: Intake, self: string, { ack, body }: Envelope): Promise<void> {
    const { event, user, channel, actions: [button] = [] } = body;
    const direct = event?.channel_type === "im";
    if (event && event.type === (direct ? "message" : "app_mention"))
      await take(intake, self, event.channel, direct, event);
    const verdict = button?.action_id;
    const pressed = button && user && (verdict === "approve" || verdict === "deny");
    const result = pressed && (await intake.press({ account: user.id, item: button.value, verdict }));
    await ack();
    if (!result || !channel) return;
    const answer = { channel: channel.id, text: escaped(result.answer) };
    // The decision stands whether or not it can be confirmed.
    await (result.linked ? web.chat.postMessage(answer) : web.chat.postEphemeral({ ...answer, user: user.id })).catch(
      ignore,
    );
  }

  return {
    async listen(intake, signal) {
      const { user_id: self = "", user, team } = await web.auth.test().catch(asBot);
      const session = new Session(signal);
      const socket = new SocketModeClient({ appToken, logger, autoReconnectEnabled: false, clientOptions: options() });
      socket.once("connected", () =>
        session.inTurn(() => catchUp(intake, self, session.signal).then(() => intake.connected(`@${user} in ${team}`))),
      );
      socket.on("slack_event", (envelope: Envelope) => session.inTurn(() => handle(intake, self, envelope)));
      socket.on("disconnected", () => session.inTurn(() => session.end()));
      socket
        .start()
        .catch(explained("appToken"))
        .catch((error: unknown) => session.end(error));
      await session.ended.finally(() => void socket.disconnect());
    },

    async send({ id, repeat, place, text, item }) {
      if (repeat && (await wasPosted(id, place))) return;
      const button = (action_id: string, label: string, style: "primary" | "danger") =>
        ({ type: "button", action_id, text: plain(label), value: item, style }) as const;
      const controls = {
        type: "actions",
        elements: [button("approve", "Approve", "primary"), button("deny", "Deny", "danger")],
      };
      await web.chat
        .postMessage({
          channel: place.room,
          thread_ts: place.thread,
          // With blocks, `text` is only what a notification shows.
          text: escaped(clip(text, 200).toWellFormed()),
          blocks: [{ type: "section", block_id: id, text: plain(text) }, ...(item ? [controls] : [])],
          mrkdwn: false,
          unfurl_links: false,
          unfurl_media: false,
        })
        .catch(asBot);
    },
  };
}
