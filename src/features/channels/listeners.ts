/** Each channel's connection is a job that never finishes, so one replica holds it and another takes over. */
import type { Kernel } from "../../kernel/feature.ts";
import { unwrap } from "../../kernel/gate/request.ts";
import { issueCredential } from "../../kernel/identity/credentials.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import { visibleLine } from "../../protocols/text.ts";
import { Deferral, type Job, jobs, type Queue } from "../../services/jobs/index.ts";
import { principalName, RECEIVE, VIA } from "./conversations.ts";
import { type Intake, Misconfigured } from "./driver.ts";
import { linksOf, unlink } from "./links.ts";
import type { Post } from "./post.ts";
import type { Registry } from "./registry.ts";
import { marksOf, setMark } from "./tables.ts";

export interface Connection {
  readonly status: "connecting" | "connected" | "reconnecting" | "error";
  /** The node's account there, or the cause and the remedy. */
  readonly detail: string;
}

/** Services lock out a client that keeps presenting a wrong token. A new secret or configuration is tried at once. */
const MISCONFIGURED_RETRY_MS = 15 * 60_000;
const STABLE_AFTER_MS = 60_000;

const setConnection = (tx: Tx, channel: string, connection: Connection): Promise<void> =>
  setMark(tx, channel, "state", "connection", JSON.stringify(connection));

export class Listeners {
  readonly #kernel: Kernel;
  readonly #registry: Registry;
  readonly #post: Post;
  readonly #queue: Queue<null>;
  /** Connections in a row that did not last. */
  readonly #failures = new Map<string, number>();

  constructor(kernel: Kernel, registry: Registry, post: Post) {
    [this.#kernel, this.#registry, this.#post] = [kernel, registry, post];
    this.#queue = kernel.use(jobs).register<null>({
      name: "channel-listen",
      concurrency: () => Math.max(1, registry.all().size),
      attempts: Number.POSITIVE_INFINITY,
      whilePaused: true,
      run: (job) => this.#listen(job),
      failed: (tx, { key }) => this.#queue.enqueue(tx, { key, payload: null }),
    });
  }

  /** Starts, restarts and ends connections to match the configuration. A removed channel loses its links. */
  async sync(): Promise<void> {
    const known = this.#kernel.store.db.selectFrom("channel_marks").select("channel").where("kind", "=", "state");
    const ids = new Set([...this.#registry.all().keys(), ...(await known.execute()).map(({ channel }) => channel)]);
    for (const id of ids) await this.#kernel.commit((tx) => this.#sync(tx, id));
  }

  async #sync(tx: Tx, id: string): Promise<void> {
    const [channel, state] = [this.#registry.all().get(id), await marksOf(tx.db, id, "state")];
    // An account's name means something only on the server that vouched for it.
    const service = channel?.type === "matrix" ? channel.homeserver : channel?.type;
    const digest = channel && this.#registry.digest(id);
    if (state.get("service") !== service) {
      await unlink(tx, id);
      await tx.db.deleteFrom("channel_marks").where("channel", "=", id).execute();
    }
    if (state.get("digest") !== digest) await this.#queue.cancel(tx, id);
    if (!service || !digest) return;
    await this.#queue.enqueue(tx, { key: id, payload: null });
    await this.#queue.wake(tx, id);
    // A refused connection gets another try now, since it may have been mended on the service's side.
    const { status } = JSON.parse(state.get("connection") ?? "{}") as Partial<Connection>;
    if (state.get("digest") === digest && status !== "error") return;
    await setMark(tx, id, "state", "service", service);
    await setMark(tx, id, "state", "digest", digest);
    await setMark(tx, id, "state", "problem", "null");
    await setConnection(tx, id, { status: "connecting", detail: "" });
  }

  async #listen(job: Job<null>): Promise<void> {
    const [id, kernel] = [job.key, this.#kernel];
    if (!this.#registry.all().has(id)) return;
    const set = (status: Connection["status"], detail: string): Promise<void> =>
      job.commit((tx) => setConnection(tx, id, { status, detail: kernel.secrets.redact(detail) }));
    const began = kernel.now();
    let cause: unknown = "The connection was closed.";
    try {
      if (!this.#failures.get(id)) await set("connecting", "");
      const driver = await this.#registry.driver(id);
      if (!driver.listen) return await set("connected", "sends only");
      await driver.listen(
        { ...(await this.#intake(job)), connected: (as) => set("connected", as) },
        job.cancellation.signal,
      );
    } catch (error) {
      cause = error;
    }
    if (job.cancellation.cancelled) throw new Deferral({ ms: 0 });
    const failures = kernel.now() - began > STABLE_AFTER_MS ? 0 : (this.#failures.get(id) ?? 0);
    this.#failures.set(id, failures + 1);
    const needsOperator =
      cause instanceof Misconfigured || (cause instanceof AmbitError && cause.code === "missing_secret");
    const detail = cause instanceof Deferral ? "The service asked the node to wait." : messageOf(cause);
    await set(needsOperator ? "error" : "reconnecting", detail);
    if (cause instanceof Deferral) throw cause;
    throw new Deferral({ ms: needsOperator ? MISCONFIGURED_RETRY_MS : Math.min(250 * 2 ** failures, 120_000) });
  }

  async #intake(job: Job<null>): Promise<Omit<Intake, "connected">> {
    const [channel, { gate, store, now }] = [job.key, this.#kernel];
    const name = principalName(channel);
    const strangers = await job.commit((tx) =>
      issueCredential(tx, { principal: { kind: "peer", name, roles: [] }, actions: [RECEIVE], runKey: name }),
    );
    const linked = async (account: string): Promise<string | undefined> =>
      (await linksOf(store.db, now(), channel, account))[0]?.credential;
    const problem = (message: string): Promise<void> => job.commit((tx) => this.#post.report(tx, channel, message));
    return {
      problem,
      cursors: () => marksOf(store.db, channel, "cursor"),
      advance: (stream, cursor) => job.commit((tx) => setMark(tx, channel, "cursor", stream, cursor)),
      async message(message) {
        if (message.text.trim() === "") return;
        const credential = (message.proven && (await linked(message.account))) || strangers;
        const outcome = await gate.call({ as: { credential }, action: RECEIVE, input: { channel, message }, via: VIA });
        // A message that will always be refused must not hold up those behind it.
        if (outcome.ok || outcome.error.status >= 500 || outcome.error.code === "halted") unwrap(outcome);
        else await problem(`A message from ${visibleLine(message.account)} was refused: ${outcome.error.message}`);
      },
      async press({ account, item, verdict }) {
        const credential = await linked(account);
        const request = { action: verdict, input: { id: item }, via: VIA, detail: { channel, account } };
        // A stranger's try also goes to the gate, which refuses it and logs that.
        const outcome = await gate.call({ ...request, as: { credential: credential ?? strangers } });
        if (!credential) return { linked: false, answer: "Only a linked account can decide. Nothing was changed." };
        if (!outcome.ok && outcome.error.status >= 500) throw outcome.error;
        const decided = `${verdict === "approve" ? "Approved" : "Denied"} ${item}.`;
        return { linked: true, answer: outcome.ok ? decided : outcome.error.message };
      },
    };
  }
}
