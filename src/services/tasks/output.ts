import type { Kernel } from "../../kernel/feature.ts";
import type { Db } from "../../platform/store/store.ts";

/** Announced, with the task's id, when it has more output. */
const OUTPUT_TOPIC = "task-output";

const FLUSH_MS = 200;
/** Of one run. Past it only the end is kept, since that is where a failure shows. */
const KEPT_CHARACTERS = 4 * 1024 * 1024;
const TAIL_CHARACTERS = 64 * 1024;
/** Text waits for the end of its line, so that a secret is never cut in two and missed. */
const LONGEST_LINE = 64 * 1024;

export interface Chunk {
  readonly seq: number;
  readonly text: string;
}

/** Oldest first, at most a page. */
export async function readOutput(db: Db, task: string, after = 0): Promise<Chunk[]> {
  const chunks = db.selectFrom("task_output").select(["seq", "text"]).where("task", "=", task).where("seq", ">", after);
  return (await chunks.orderBy("seq").limit(500).execute()).map(({ seq, text }) => ({ seq, text: JSON.parse(text) }));
}

/** Keeps one run's output in the store as it comes, without its secrets. */
export class Output {
  readonly #kernel: Kernel;
  readonly #task: string;
  #pending = "";
  #tail = "";
  #length = 0;
  #timer: NodeJS.Timeout | undefined;
  #saved: Promise<unknown> | undefined;

  constructor(kernel: Kernel, task: string) {
    [this.#kernel, this.#task] = [kernel, task];
  }

  write(text: string): void {
    if (this.#length < KEPT_CHARACTERS) this.#pending += text;
    else this.#tail = (this.#tail + text).slice(-TAIL_CHARACTERS);
    this.#length += text.length;
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      const end = this.#pending.lastIndexOf("\n") + 1;
      this.#save(this.#pending.length - end > LONGEST_LINE ? this.#pending.length : end);
    }, FLUSH_MS);
  }

  close(): Promise<unknown> | undefined {
    clearTimeout(this.#timer);
    if (this.#tail) {
      const head = this.#pending.slice(0, this.#pending.lastIndexOf("\n") + 1);
      const tail = this.#tail.slice(this.#tail.indexOf("\n") + 1);
      this.#pending = `${head}\n[The output was ${this.#length} characters long. Its end follows.]\n${tail}`;
    }
    this.#save(this.#pending.length);
    return this.#saved;
  }

  #save(length: number): void {
    if (length === 0) return;
    const [task, text] = [this.#task, JSON.stringify(this.#kernel.secrets.redact(this.#pending.slice(0, length)))];
    this.#pending = this.#pending.slice(length);
    this.#saved = this.#kernel
      .commit(async ({ db, now, announce }) => {
        const last = db.selectFrom("task_output").select(({ fn }) => fn.max<number | null>("seq").as("seq"));
        const { seq } = await last.where("task", "=", task).executeTakeFirstOrThrow();
        await db
          .insertInto("task_output")
          .values({ task, seq: (seq ?? 0) + 1, text, at: now })
          .execute();
        announce(OUTPUT_TOPIC, task);
      })
      .catch((err: unknown) => this.#kernel.logger.error({ err, task }, "A run's output could not be kept"));
  }
}
