/** Answers the owner. The assistant is an ordinary agent, and each conversation is one run of it. */
import { EventEmitter } from "node:events";
import type { Kernel } from "../../kernel/feature.ts";
import { publicError } from "../../kernel/gate/execution.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { findCredential, issueCredential, labelRun, revokeCredential } from "../../kernel/identity/credentials.ts";
import { CLEAN, mergeTaint, type Taint } from "../../kernel/labels.ts";
import type { Step, Tx } from "../../kernel/log/committer.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import { Deferral, type Job, jobs, type Queue } from "../../services/jobs/index.ts";
import { type Asker, type Message, models } from "../../services/models/index.ts";
import { type Threads, threads } from "../../services/threads/index.ts";
import { CONVERSATION, isPrompt, type MessageData, stateOf, states } from "./conversation.ts";
import { historyOf, type Recollection, systemPrompt } from "./prompt.ts";
import { assistantOf, personalSettings } from "./settings.ts";

/** A reply as far as it has come. It exists only in the process that writes it. */
export interface Draft {
  text: string;
  tools: string[];
  /** The inbox item that it waits for. */
  approvalId?: string;
  revision: number;
}

interface Turn {
  readonly thread: string;
  readonly agent: string;
}

const VIA = "assistant";
const [HISTORY_MESSAGES, RECALLED] = [100, 8];
const INTERRUPTED = "The node stopped while I was using tools. Check what was done before you ask again.";

const CONFIDENTIAL: Taint = { labels: ["confidential"], readers: [] };

const runKey = ({ thread, agent }: Turn): string => `conversation:${thread}:${agent}`;

export class Assistant {
  readonly drafts = new Map<string, Draft>();
  /** Emits a conversation's id when its draft changes. */
  readonly progress = new EventEmitter().setMaxListeners(0);
  readonly #kernel: Kernel;
  readonly #threads: Threads;
  readonly #queue: Queue<Turn>;
  #revision = 0;

  constructor(kernel: Kernel) {
    [this.#kernel, this.#threads] = [kernel, kernel.use(threads)];
    this.#queue = kernel.use(jobs).register<Turn>({
      name: "assistant-reply",
      attempts: 1,
      run: (job) => this.#answer(job),
      failed: (tx, { payload }, error) => this.#giveUp(tx, payload, publicError(kernel, error, payload.thread)),
    });
    this.#threads.onMessage(CONVERSATION, async (tx, { id }, message, caller) => {
      const agent = assistantOf(kernel.config);
      if (!agent || !isPrompt(message)) return;
      const state = await stateOf(tx.db, id);
      if (state.status !== "active") return;
      await this.#threads.admit(tx, caller, id, [`agent:${agent}`]);
      await states.put(tx, id, { ...state, asked: message.seq });
      await this.#queue.enqueue(tx, { key: id, payload: { thread: id, agent }, agent, replace: true });
    });
  }

  /** Abandons the reply under way, on whichever replica. */
  async stop(tx: Tx, thread: string): Promise<void> {
    await this.#queue.cancel(tx, thread);
    const state = await stateOf(tx.db, thread);
    await states.put(tx, thread, { ...state, answered: state.asked, acting: false });
  }

  /** For a conversation that is being deleted. */
  async leave(tx: Tx, thread: string): Promise<void> {
    await this.#queue.cancel(tx, thread);
    await states.remove(tx, thread);
    const agent = assistantOf(this.#kernel.config);
    const run = agent && (await findCredential(tx.db, "run_key", runKey({ thread, agent })));
    if (run) await revokeCredential(tx, run);
  }

  async #answer(job: Job<Turn>): Promise<Step<unknown> | undefined> {
    const { thread, agent } = job.payload;
    const { asked, answered, acting } = await stateOf(this.#kernel.store.db, thread);
    if (asked <= answered) return undefined;
    const principal = { kind: "agent", name: agent } as const;
    const terms = { principal, runKey: runKey(job.payload), usesModels: true, note: `conversation ${thread}` };
    const as = { credential: await job.commit((tx) => issueCredential(tx, terms)) };
    const caller = async (): Promise<Caller> => this.#kernel.identity.authenticate(as);
    const ending = async (role: string, text: string, data: MessageData, taint?: Taint): Promise<Step<unknown>> => {
      // Asked anew, so that the message carries the labels of all that the run has read.
      const author = await caller();
      return (tx) => this.#conclude(tx, author, thread, { role, text, data: { ...data, answers: asked }, taint });
    };
    if (acting) return ending("system", INTERRUPTED, { code: "interrupted" });
    const draft: Draft = { text: "", tools: [], revision: ++this.#revision };
    this.drafts.set(thread, draft);
    try {
      const asker = { as, via: VIA, detail: { conversation: thread }, cancellation: job.cancellation };
      const { text, data, taint } = await this.#reply(job, await caller(), asker, asked, draft);
      return await ending("assistant", text, data, taint);
    } catch (error) {
      // The node is stopping. The next start, or another replica, takes it up.
      if (this.#kernel.gate.closed) throw new Deferral({ ms: 1000 });
      if (job.cancellation.cancelled || !(error instanceof AmbitError)) throw error;
      if (error.code === "paused" && draft.tools.length === 0) throw error;
      return await ending("system", error.message, { code: error.code, tools: draft.tools });
    } finally {
      if (this.drafts.get(thread) === draft) this.drafts.delete(thread);
    }
  }

  async #reply(job: Job<Turn>, caller: Caller, asker: Asker, asked: number, draft: Draft) {
    const [kernel, { thread }] = [this.#kernel, job.payload];
    const { model, maxTurns } = kernel.config.read(personalSettings).assistant;
    kernel.use(models).require(model);
    let read = CLEAN;
    const holds = (taint: Taint): void => {
      read = mergeTaint(read, taint);
    };
    // From before the question, so that no flood of later messages can push it out of the page.
    const page = { after: Math.max(0, asked - HISTORY_MESSAGES), limit: 2 * HISTORY_MESSAGES };
    const messages = await this.#threads.messages<MessageData>({ caller, holds }, thread, page);
    if (read !== CLEAN) await job.commit((tx) => labelRun(tx, caller.run, read));
    const question = messages.find(({ seq }) => seq === asked);
    const inGroup = question?.data?.inGroup === true;
    const memories = inGroup ? [] : await this.#recall(caller, asker, question?.text ?? "");
    const show = (change: Partial<Draft>): void => {
      Object.assign(draft, change, { revision: ++this.#revision });
      this.progress.emit(thread);
    };
    let said = "";
    const { reply } = await kernel.use(models).runAgent({
      ...asker,
      model,
      maxTurns,
      system: systemPrompt(kernel.config, kernel.now(), memories, inGroup),
      messages: historyOf(messages, asked),
      onText: (piece) => show({ text: draft.text + piece }),
      onRetry: () => show({ text: said }),
      onHeld: (approvalId) => show({ approvalId }),
      onMessage: async (message) => {
        if (message.role === "assistant" && !message.toolCalls?.length) said += message.text;
        else await job.commit((tx) => noteToolUse(tx, thread, message));
        if (message.role === "tool") show({ approvalId: undefined });
        if (message.role !== "assistant" || !message.toolCalls?.length) return;
        said += message.text && `${message.text}\n\n`;
        show({ text: said, tools: [...draft.tools, ...message.toolCalls.map(({ name }) => name)] });
      },
    });
    const data = { model: reply?.model, scripted: reply?.scripted, tools: draft.tools };
    // Sending is `egress`, so the label makes a reply that draws on memories wait for the owner.
    const recalled = inGroup && draft.tools.some((name) => kernel.catalog.get(name)?.group === "memory");
    return { text: said.trimEnd(), data, taint: recalled ? CONFIDENTIAL : CLEAN };
  }

  /** What bears on the question, if the assistant may recall without asking. */
  async #recall(caller: Caller, asker: Asker, question: string): Promise<Recollection[]> {
    const action = this.#kernel.catalog.get("recall");
    if (!action || caller.grant(action).decision !== "allow") return [];
    const found = new Map<string, Recollection>();
    for (const wanted of [{ query: clip(question, 2000) }, { type: "preference" }]) {
      const input = { ...wanted, limit: RECALLED };
      const outcome = await this.#kernel.gate.call({ ...asker, action: action.name, input, holdSeconds: 0 });
      const { memories } = outcome.ok ? (outcome.result as { memories: Recollection[] }) : { memories: [] };
      for (const memory of memories) found.set(memory.id, memory);
    }
    return [...found.values()];
  }

  async #conclude(
    tx: Tx,
    author: Caller,
    thread: string,
    message: { role: string; text: string; data: MessageData; taint?: Taint },
  ) {
    const state = await stateOf(tx.db, thread);
    await states.put(tx, thread, { ...state, answered: message.data.answers ?? state.asked, acting: false });
    await this.#threads.post(tx, author, thread, message);
  }

  /** The run's own credential may be what failed, so this notice is only in the agent's name. */
  async #giveUp(tx: Tx, { thread, agent }: Turn, { code, message }: AmbitError): Promise<void> {
    if (!Object.hasOwn(this.#kernel.config.agents, agent)) return this.stop(tx, thread);
    const text = code === "unauthenticated" ? "This conversation's run was revoked. Start a new one." : message;
    await this.#conclude(tx, this.#kernel.identity.preview(agent), thread, { role: "system", text, data: { code } });
  }
}

async function noteToolUse(tx: Tx, thread: string, message: Message): Promise<void> {
  const state = await stateOf(tx.db, thread);
  const started = (message.role === "tool" ? message.results : [])
    .filter(({ name, failed }) => name === "start_workflow" && !failed)
    .flatMap(({ text }) => /"id":"(\w+)"/.exec(text)?.[1] ?? []);
  await states.put(tx, thread, { ...state, acting: true, workflows: [...state.workflows, ...started] });
}
