/** Prompts that the assistant gets on a schedule, in the owner's time zone. */
import { z } from "zod";
import { defineAction, invalidInput } from "../../kernel/action.ts";
import { idSchema, OPERATOR_READ, OPERATOR_RECORD, plainText } from "../../kernel/actions/common.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Step, Tx } from "../../kernel/log/committer.ts";
import { shortId } from "../../platform/ids.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import { jobs, type Queue } from "../../services/jobs/index.ts";
import { Records } from "../../services/records/index.ts";
import { threads } from "../../services/threads/index.ts";
import { CONVERSATION, ROUTINE_ROLE } from "./conversation.ts";
import { assistantOf, NO_ASSISTANT, timezoneOf } from "./settings.ts";

export interface Routine {
  readonly id: string;
  readonly name: string;
  readonly trigger: "schedule";
  readonly schedule: string;
  readonly prompt: string;
  readonly enabled: boolean;
  readonly timezone: string;
  readonly nextRunAt?: string;
  readonly lastRunAt?: string;
  /** Where its latest answer is. */
  readonly conversationId?: string;
}

const routines = new Records<Routine>("routine", "personal-routine");
const NOT_CRON = "Give five cron fields for a time that will come, such as: 30 7 * * MON-FRI";

export class Routines {
  readonly #kernel: Kernel;
  readonly #queue: Queue<string>;

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
    this.#queue = kernel.use(jobs).register<string>({ name: "routine", run: ({ payload }) => this.#fire(payload) });
  }

  /** Gives the routine with its next time. After a stop it runs once, not once for each time that it missed. */
  async planned(routine: Omit<Routine, "timezone">): Promise<Routine> {
    const [{ Cron }, timezone] = [await import("croner"), timezoneOf(this.#kernel.config)];
    let next: Date | null;
    try {
      next = new Cron(routine.schedule, { timezone }).nextRun(new Date(this.#kernel.now()));
    } catch (error) {
      const cause = messageOf(error).replace(/^CronPattern: /, "");
      throw invalidInput([{ path: "schedule", message: `${NOT_CRON}. ${cause}` }]);
    }
    if (!next) throw invalidInput([{ path: "schedule", message: NOT_CRON }]);
    return { ...routine, timezone, nextRunAt: routine.enabled ? next.toISOString() : undefined };
  }

  /** Each time has a job of its own, so that a running one can add the next. */
  async save(tx: Tx, routine: Routine, running = false): Promise<Routine> {
    if (!running) await this.remove(tx, routine.id);
    const { id, nextRunAt } = routine;
    if (nextRunAt) await this.#queue.enqueue(tx, { key: id + nextRunAt, payload: id, runAt: Date.parse(nextRunAt) });
    return routines.put(tx, id, routine);
  }

  async remove(tx: Tx, id: string): Promise<void> {
    await this.#queue.cancel(tx, id + (await routines.get(tx.db, id))?.nextRunAt);
    await routines.remove(tx, id);
  }

  /** Follows a change of the owner's time zone. */
  async replan(): Promise<void> {
    const kernel = this.#kernel;
    for (const routine of await routines.all(kernel.store.db)) {
      if (routine.timezone === timezoneOf(kernel.config)) continue;
      const moved = await this.planned(routine);
      await kernel.commit(async (tx) => (await routines.get(tx.db, routine.id)) && this.save(tx, moved));
    }
  }

  /** A new conversation each time, so that one day's labels and length are not the next day's. */
  async prompt(tx: Tx, routine: Routine): Promise<Routine> {
    const [agent, store] = [assistantOf(this.#kernel.config), this.#kernel.use(threads)];
    if (!agent) return routine;
    const author = this.#kernel.identity.preview(agent);
    const { id } = await store.open(tx, author, { kind: CONVERSATION, title: routine.name });
    await store.post(tx, author, id, { role: ROUTINE_ROLE, text: routine.prompt });
    return { ...routine, conversationId: id, lastRunAt: new Date(tx.now).toISOString() };
  }

  async #fire(id: string): Promise<Step<unknown>> {
    const next = await this.planned(await routines.require(this.#kernel.store.db, id));
    return async (tx) => this.save(tx, await this.prompt(tx, next), true);
  }
}

export function routineActions(kernel: Kernel, scheduler: Routines) {
  const requireAssistant = (): void => {
    if (!assistantOf(kernel.config)) throw new AmbitError("no_assistant", NO_ASSISTANT);
  };
  return [
    defineAction({
      ...OPERATOR_READ,
      name: "list_routines",
      description: "The assistant's routines, and when each runs next.",
      input: z.object({}),
      run: () => routines.all(kernel.store.db),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "save_routine",
      description: "Add a routine, or with an id replace one.",
      input: z.object({
        id: idSchema.optional(),
        name: plainText(200).trim().min(1),
        schedule: plainText(200)
          .trim()
          .regex(/^(@[a-zA-Z]+|\S+(\s+\S+){4})$/, NOT_CRON),
        prompt: plainText(32_000).trim().min(1),
        enabled: z.boolean().default(true),
      }),
      async run({ id, ...given }, call) {
        requireAssistant();
        const routine = await scheduler.planned({ id: id ?? `r${shortId()}`, trigger: "schedule", ...given });
        return call.commit(async (tx) =>
          scheduler.save(tx, { ...(id && (await routines.require(tx.db, id))), ...routine }),
        );
      },
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "run_routine",
      description: "Run a routine now. Its schedule stays as it is.",
      input: z.object({ id: idSchema }),
      run({ id }, call) {
        requireAssistant();
        return call.commit(async (tx) =>
          routines.put(tx, id, await scheduler.prompt(tx, await routines.require(tx.db, id))),
        );
      },
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "delete_routine",
      description: "Delete a routine. Its conversations stay.",
      input: z.object({ id: idSchema }),
      run: ({ id }, call) =>
        call.commit(async (tx) => {
          await routines.require(tx.db, id);
          await scheduler.remove(tx, id);
          return { success: true, routineId: id };
        }),
    }),
  ];
}
