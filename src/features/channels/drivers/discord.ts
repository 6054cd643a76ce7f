/** Discord over its gateway. Direct messages and mentions carry their text without a privileged intent. */
import { hash } from "node:crypto";
import {
  API,
  type APIInteraction,
  type APIMessage,
  ButtonStyle,
  ComponentType,
  GatewayCloseCodes,
  GatewayDispatchEvents,
  GatewayIntentBits,
  type GatewayReadyDispatchData,
  InteractionType,
  MessageFlags,
  MessageType,
} from "@discordjs/core";
import { DiscordAPIError, RateLimitError, REST } from "@discordjs/rest";
import { type SessionInfo, WebSocketManager, WebSocketShardEvents } from "@discordjs/ws";
import { GiveUp } from "../../../services/jobs/index.ts";
import {
  type Driver,
  type Intake,
  Misconfigured,
  patiently,
  rateLimited,
  Session,
  type Surroundings,
  unlessRefused,
} from "../driver.ts";
import type { ChannelOf } from "../settings.ts";

const PAGE = 100;
/** The cursor that holds an id up to which every server's messages have been seen. */
const SERVERS = "servers";
const SERVERS_NOTED_MS = 60_000;
const DISCORD_EPOCH = 1_420_070_400_000;
const NO_MENTIONS = { parse: [], replied_user: false };
/** Markup is not read inside a bare link, where a backslash would break it. */
const LINK_OR_MARKUP = /(https?:\/\/[\w./:%?=&#+-]*[a-z0-9/])|[\\*_~`|<>[\]#@-]/gi;

const escaped = (text: string): string => text.replace(LINK_OR_MARKUP, (found, link?: string) => link ?? `\\${found}`);

/** An id starts with its time, so this one comes before all that are made from then on. */
const idAt = (time: number): string => String(BigInt(time - DISCORD_EPOCH) << 22n);

const badToken = (): Misconfigured =>
  new Misconfigured("Discord refused the token. Reset it on the application's Bot page, then: ambit secret set NAME");

export function discordDriver({ token, apiUrl }: ChannelOf<"discord">, { now }: Surroundings): Driver {
  // The library tracks Discord's buckets. It reports a wait instead of sleeping, so that the wait is durable.
  const rest = new REST({ api: apiUrl.replace(/\/$/, ""), retries: 0, rejectOnRateLimit: () => true }).setToken(token);
  const api = new API(rest);

  function explained(error: unknown): never {
    if (error instanceof RateLimitError) throw rateLimited(Math.max(error.retryAfter, error.timeToReset));
    if (!(error instanceof DiscordAPIError)) throw error;
    if (error.status !== 401) throw new GiveUp(`Discord refused the request (${error.code}: ${error.message}).`);
    // The library forgets a token that was refused, and would then fail without saying why.
    rest.setToken(token);
    throw badToken();
  }

  async function take(intake: Intake, self: string, message: APIMessage, direct: boolean): Promise<void> {
    const { id, channel_id: room, author, type, content, mentions, webhook_id } = message;
    const written =
      !author.bot && !author.system && !webhook_id && [MessageType.Default, MessageType.Reply].includes(type);
    if (!written || !(direct || mentions.some((user) => user.id === self))) return;
    const text = content.replaceAll(`<@${self}>`, "").trim();
    await intake.message({ id, account: author.id, proven: true, direct, place: { room, replyTo: id }, text });
    if (direct) await intake.advance(room, id);
  }

  const read = <T>(call: () => Promise<T>, signal: AbortSignal): Promise<T | undefined> =>
    patiently(() => call().catch(explained), signal).catch(unlessRefused);

  /** Oldest first. */
  async function* saidAfter(room: string, last: string, signal: AbortSignal): AsyncGenerator<APIMessage> {
    for (let after: string | undefined = last; after; ) {
      const page: APIMessage[] =
        (await read(() => api.channels.getMessages(room, { after, limit: PAGE }), signal)) ?? [];
      yield* page.toReversed();
      after = page.length === PAGE ? page[0]?.id : undefined;
    }
  }

  /** A server's channels and open threads in which something was written after `last`. */
  async function roomsWithNews(server: string, last: string, signal: AbortSignal): Promise<string[]> {
    const channels = (await read(() => api.guilds.getChannels(server), signal)) ?? [];
    const threads = (await read(() => api.guilds.getActiveThreads(server), signal))?.threads ?? [];
    return [...channels, ...threads].flatMap((room) =>
      "last_message_id" in room && BigInt(room.last_message_id ?? 0) > BigInt(last) ? room.id : [],
    );
  }

  /** A new session replays nothing. Discord lists no direct conversations to a bot, so of those only the known are read. */
  async function catchUp(
    intake: Intake,
    { user, guilds }: GatewayReadyDispatchData,
    signal: AbortSignal,
  ): Promise<void> {
    const [cursors, began] = [await intake.cursors(), idAt(now())];
    for (const [room, last] of cursors) {
      if (room === SERVERS) continue;
      for await (const message of saidAfter(room, last, signal)) await take(intake, user.id, message, true);
    }
    const last = cursors.get(SERVERS);
    // What was said before the channel was added is left alone.
    if (!last) return intake.advance(SERVERS, began);
    for (const { id } of guilds) {
      for (const room of await roomsWithNews(id, last, signal))
        for await (const message of saidAfter(room, last, signal)) await take(intake, user.id, message, false);
    }
    await intake.advance(SERVERS, began);
  }

  async function press(intake: Intake, interaction: APIInteraction): Promise<void> {
    if (interaction.type !== InteractionType.MessageComponent) return;
    const [verdict, item] = interaction.data.custom_id.split(":");
    const account = (interaction.user ?? interaction.member?.user)?.id;
    if (!account || !item || (verdict !== "approve" && verdict !== "deny")) return;
    const { linked, answer } = await intake.press({ account, item, verdict });
    const reply = {
      content: escaped(answer),
      allowed_mentions: NO_MENTIONS,
      flags: linked ? undefined : MessageFlags.Ephemeral,
    };
    // The decision stands whether or not it can be confirmed.
    await api.interactions.reply(interaction.id, interaction.token, reply).catch(() => {});
  }

  return {
    async listen(intake, signal) {
      const session = new Session(signal);
      const intents = GatewayIntentBits.DirectMessages | GatewayIntentBits.GuildMessages;
      let resumable: SessionInfo | null = null;
      const gateway = new WebSocketManager({
        token,
        intents,
        rest,
        // By default all managers in a process share one session.
        updateSessionInfo(_, info) {
          resumable = info;
        },
        // Each try to connect asks this first. `destroy` does not stop a shard that is between two tries.
        retrieveSessionInfo: () => (session.over ? new Promise(() => {}) : resumable),
      });
      let [self, notedAt] = ["", 0];
      gateway.on(WebSocketShardEvents.Dispatch, ({ t, d }) =>
        session.inTurn(async () => {
          if (t === GatewayDispatchEvents.MessageCreate) {
            await take(intake, self, d, !d.guild_id);
            const worthNoting = d.mentions.some(({ id }) => id === self) || now() - notedAt > SERVERS_NOTED_MS;
            if (d.guild_id && worthNoting) {
              notedAt = now();
              await intake.advance(SERVERS, d.id);
            }
          }
          if (t === GatewayDispatchEvents.InteractionCreate) await press(intake, d);
          if (t !== GatewayDispatchEvents.Ready) return;
          self = d.user.id;
          await catchUp(intake, d, session.signal);
          await intake.connected(d.user.username);
        }),
      );
      gateway.on(WebSocketShardEvents.Closed, (code) => {
        if (code === GatewayCloseCodes.AuthenticationFailed) session.end(badToken());
      });
      gateway.on(WebSocketShardEvents.Error, (error) => session.end(error));
      // The library resumes a dropped socket by itself, but with no pause when the network is down.
      gateway.on(WebSocketShardEvents.SocketError, (error) => session.inTurn(() => session.end(error)));
      const connecting = gateway.fetchGatewayInformation().then(() => (session.over ? undefined : gateway.connect()));
      connecting.catch(explained).catch((error: unknown) => session.end(error));
      await session.ended.finally(() => void Promise.resolve(gateway.destroy()).catch(() => {}));
    },

    async send({ id, place, text, item }, signal) {
      const button = (verdict: string, label: string, style: ButtonStyle.Success | ButtonStyle.Danger) =>
        ({ type: ComponentType.Button, custom_id: `${verdict}:${item}`, label, style }) as const;
      const buttons = [button("approve", "Approve", ButtonStyle.Success), button("deny", "Deny", ButtonStyle.Danger)];
      const message = {
        content: escaped(text),
        allowed_mentions: NO_MENTIONS,
        flags: MessageFlags.SuppressEmbeds,
        // Discord drops a repeat of a nonce, which has at most 25 characters, for a few minutes.
        nonce: hash("sha256", id).slice(0, 25),
        enforce_nonce: true,
        message_reference: place.replyTo ? { message_id: place.replyTo, fail_if_not_exists: false } : undefined,
        components: item ? [{ type: ComponentType.ActionRow as const, components: buttons }] : undefined,
      };
      await api.channels.createMessage(place.room, message, { signal }).catch(explained);
    },
  };
}
