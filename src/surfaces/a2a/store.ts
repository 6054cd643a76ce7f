import { type ListTasksRequest, type ListTasksResponse, Task, TaskState, TaskStatus } from "@a2a-js/sdk";
import type { ServerCallContext, TaskStore } from "@a2a-js/sdk/server";
import type { Kernel } from "../../kernel/feature.ts";
import type { Tables } from "../../platform/store/store.ts";

/** Announced with a task's id, so that whichever replica runs it stops. */
export const CANCEL_TOPIC = "a2a-cancel";
const KEEP_MS = 86_400_000;
const RUNNING = [TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING];
const LOST = "The node stopped while this task ran. Its log says whether the action took effect.";

const runOf = (context: ServerCallContext): string => context.user?.userName ?? "";

/** A task belongs to the run that made it. It is sealed, since it holds an input and a result exactly. */
export class StoredTasks implements TaskStore {
  readonly #kernel: Kernel;

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
  }

  async save(task: Task, context: ServerCallContext): Promise<void> {
    const { id, status } = task;
    const { secrets, recovery } = this.#kernel;
    const [state = 0, sealed] = [status?.state, secrets.seal(JSON.stringify(Task.toJSON(task)), id)];
    await this.#kernel.commit(async (tx) => {
      const { db, now } = tx;
      const changed = { task: sealed, state, at: now };
      if (!RUNNING.includes(state))
        await db
          .deleteFrom("a2a_tasks")
          .where("at", "<", now - KEEP_MS)
          .execute();
      await db
        .insertInto("a2a_tasks")
        .values({
          id,
          run: runOf(context),
          context: JSON.stringify(task.contextId),
          process: recovery.processId,
          ...changed,
        })
        .onConflict((conflict) =>
          conflict.column("id").doUpdateSet(changed).where("a2a_tasks.run", "=", runOf(context)),
        )
        .execute();
      if (state === TaskState.TASK_STATE_CANCELED) tx.announce(CANCEL_TOPIC, id);
    });
  }

  async load(id: string, context: ServerCallContext): Promise<Task | undefined> {
    if (!/^[\w-]{1,100}$/.test(id)) return undefined;
    const row = await this.#own(context).selectAll().where("id", "=", id).executeTakeFirst();
    return row && this.#open(row);
  }

  async list(wanted: ListTasksRequest, context: ServerCallContext): Promise<ListTasksResponse> {
    const { contextId, status, statusTimestampAfter: after, pageSize = 50, pageToken, includeArtifacts } = wanted;
    let query = this.#own(context);
    if (contextId) query = query.where("context", "=", JSON.stringify(contextId));
    if (status) query = query.where("state", "=", status);
    if (after) query = query.where("at", ">", Date.parse(after) || 0);
    const offset = /^\d{1,9}$/.test(pageToken) ? Number(pageToken) : 0;
    const totalSize = Number((await query.select((eb) => eb.fn.countAll().as("n")).executeTakeFirstOrThrow()).n);
    const rows = await query.selectAll().orderBy("at", "desc").orderBy("id").limit(pageSize).offset(offset).execute();
    const tasks = await Promise.all(
      rows.map(async (row) => ({ ...(await this.#open(row)), ...(!includeArtifacts && { artifacts: [] }) })),
    );
    return {
      tasks,
      pageSize,
      totalSize,
      nextPageToken: offset + pageSize < totalSize ? String(offset + pageSize) : "",
    };
  }

  #own(context: ServerCallContext) {
    return this.#kernel.store.db.selectFrom("a2a_tasks").where("run", "=", runOf(context));
  }

  async #open({ id, task: sealed, state, process }: Tables["a2a_tasks"]): Promise<Task> {
    const { secrets, store, recovery } = this.#kernel;
    const task = Task.fromJSON(JSON.parse(secrets.unseal(sealed, id)));
    if (!RUNNING.includes(state) || process === recovery.processId) return task;
    if (await store.db.selectFrom("processes").select("id").where("id", "=", process).executeTakeFirst()) return task;
    const message = { messageId: id, role: "ROLE_AGENT", parts: [{ text: LOST }] };
    return { ...task, status: TaskStatus.fromJSON({ state: "TASK_STATE_FAILED", message }) };
  }
}
