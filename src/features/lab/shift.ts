/** One run of a behaviour. Each paid step is saved as it ends, so a restart carries on from there. */
import { hash } from "node:crypto";
import type { z } from "zod";
import { unwrap } from "../../kernel/gate/request.ts";
import { Cancellation } from "../../platform/cancellation.ts";
import type { Db } from "../../platform/store/store.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { Deferral, type Job } from "../../services/jobs/index.ts";
import { askJson } from "../../services/models/ask.ts";
import { models, type Prompt, type Reply } from "../../services/models/index.ts";
import { LAB } from "./journal.ts";
import type { Lab, Order } from "./lab.ts";
import type { Authorship, Mission } from "./objects.ts";
import { GROUND_RULE } from "./prompts.ts";
import type { Seams } from "./seams.ts";
import { CALLS_PER_DAY, type ModelStep } from "./settings.ts";

const CHARTERED: readonly ModelStep[] = ["plan", "interpret", "draft"];
const HELD_RECHECK_MS = 15_000;

export class Shift {
  readonly lab: Lab;
  readonly job: Job<Order>;
  readonly mission: Mission;
  readonly seams: Seams;
  readonly db: Db;
  readonly #credential: string;
  readonly #cancellation = new Cancellation();
  #watchdog: NodeJS.Timeout | undefined;

  constructor(lab: Lab, job: Job<Order>, mission: Mission, seams: Seams, credential: string) {
    [this.lab, this.job, this.mission, this.seams, this.#credential] = [lab, job, mission, seams, credential];
    this.db = lab.kernel.store.db;
    job.cancellation.onCancel(() => this.#cancellation.cancel());
  }

  get order(): Order {
    return this.job.payload;
  }

  /** Cancels `work`, and throws `stalled`, if this long passes without a step of it ending. */
  async watched(seconds: number, work: () => Promise<void>): Promise<void> {
    this.#watchdog = setTimeout(() => this.#cancellation.cancel(), seconds * 1000);
    try {
      await work();
    } catch (error) {
      if (!this.#cancellation.cancelled || this.job.cancellation.cancelled) throw error;
      const message = `No page or reply came for ${seconds} s. A slow model may need a higher lab.stallSeconds.`;
      throw new AmbitError("stalled", message);
    } finally {
      clearTimeout(this.#watchdog);
      this.#watchdog = undefined;
    }
  }

  /** Gives what `work` gave, from an earlier run of this job if there was one. */
  async once<Value>(name: string, work: () => Promise<Value>): Promise<Value> {
    const key = { job: this.order.id, step: hash("sha256", name) };
    const saved = this.db.selectFrom("lab_steps").select("value").where("job", "=", key.job);
    const row = await saved.where("step", "=", key.step).executeTakeFirst();
    if (row) return JSON.parse(row.value) as Value;
    const value = this.lab.kernel.secrets.redactJson(JSON.stringify(await work()));
    this.#watchdog?.refresh();
    await this.job.commit((tx) =>
      tx.db
        .insertInto("lab_steps")
        .values({ ...key, value })
        .execute(),
    );
    return JSON.parse(value) as Value;
  }

  /** Passes the gate as the lab. A call that is held for a person puts the job back until later. */
  async call<Result>(action: string, input: unknown): Promise<Result> {
    const outcome = await this.lab.kernel.gate.call({ ...this.#request(), action, input, holdSeconds: 0 });
    if (!outcome.ok && outcome.error.code === "approval_pending") throw new Deferral({ ms: HELD_RECHECK_MS });
    return unwrap(outcome).result as Result;
  }

  /** `name` tells this question from the job's others. */
  async ask<Value>(step: ModelStep, input: object, schema: z.ZodType<Value>, name = ""): Promise<Value & Authorship> {
    const { kernel } = this.lab;
    const charter = CHARTERED.includes(step) ? this.seams.text("charter.mission") : "";
    const prompt: Prompt = {
      model: this.seams.text(`setting.model.${step}`).trim() || undefined,
      system: `Lab step: ${step}.\n${this.seams.text(`prompt.${step}`)}\n${GROUND_RULE}`,
      messages: [{ role: "user", text: JSON.stringify({ mission: this.mission.statement, charter, ...input }) }],
    };
    const askOnce = (each: Prompt): Promise<Reply> => {
      const labStep = hash("sha256", JSON.stringify([this.order.id, step, name, each.messages.length]), "base64url");
      const asker = { ...this.#request(), detail: { labStep } };
      return this.once(labStep, async () => (await this.#logged(labStep)) ?? kernel.use(models).ask(asker, each));
    };
    const { value, model } = await askJson(askOnce, prompt, schema);
    return { ...value, model, seams: { ...this.seams.used } };
  }

  /** The node may have died between logging a reply and saving it here. The log then has it. */
  async #logged(labStep: string): Promise<Reply | undefined> {
    if (this.job.crashes === 0) return undefined;
    const { log } = this.lab.kernel;
    const entries = await log.list({ agent: LAB, action: "model_call", outcome: "succeeded", limit: CALLS_PER_DAY });
    const entry = entries.find(({ detail }) => detail?.labStep === labStep);
    const result = entry && (await log.payloads([entry.index])).get(entry.index)?.result;
    return result ? (JSON.parse(result) as Reply) : undefined;
  }

  #request() {
    if (this.#cancellation.cancelled) throw new AmbitError("cancelled", "The job was cancelled.");
    return { as: { credential: this.#credential }, via: "job", cancellation: this.#cancellation };
  }
}
