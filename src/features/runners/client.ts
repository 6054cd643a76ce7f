/** What the Claude Code and Codex runners share: who pays, how spend is metered, and how a run ends. */
import type { Kernel } from "../../kernel/feature.ts";
import { isObject, type JsonObject } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { endpointOf } from "../../services/models/endpoint.ts";
import { type ModelConfig, type Models, modelSettings } from "../../services/models/index.ts";
import type { Spend } from "../../services/models/prices.ts";
import { describeExit, type Program, programPath, type Run, type RunnerKind } from "../../services/tasks/index.ts";
import { hopelessIfLasting, instructionsOf } from "./agent.ts";
import { type ModelProxy, proxyPath } from "./proxy.ts";
import { SubscriptionMeter } from "./subscription.ts";

export interface Launch {
  readonly kernel: Kernel;
  readonly run: Run;
  readonly token: string;
  readonly home: string;
  readonly work: string;
  /** The model and the proxy's address for it. Absent on a subscription. */
  readonly metered?: { readonly model: ModelConfig; readonly url: string };
}

/** What a client's events have said so far. */
export interface Transcript {
  /** Takes one event, and gives the text to show for it. */
  read(event: JsonObject): string;
  /** The whole run's. */
  spent(): Spend;
  readonly answer: string | undefined;
  readonly fault: string | undefined;
}

export interface CodingClient {
  readonly name: string;
  readonly program: string;
  readonly provider: ModelConfig["provider"];
  /** Writes the client's configuration into the run's own home. */
  prepare(launch: Launch): Promise<Omit<Program, "command">>;
  transcript(launch: Launch): Transcript;
}

/** The runner's `model` if `models:` has it; with none named, the first model of the client's own provider. */
function meteredModel(kernel: Kernel, models: Models, client: CodingClient, wanted?: string): ModelConfig | undefined {
  const all = Object.entries(kernel.config.read(modelSettings).models);
  const [name] = all.find(([name, { provider }]) => (wanted ? name === wanted : provider === client.provider)) ?? [];
  return name === undefined ? undefined : models.require(name);
}

function eventIn(line: string): JsonObject | undefined {
  try {
    const event: unknown = JSON.parse(line);
    return isObject(event) ? event : undefined;
  } catch {
    return undefined;
  }
}

/** Turns chunks of output into whole lines. */
function byLine(take: (line: string) => void): (text: string) => void {
  let rest = "";
  return (text) => {
    const lines = text.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    for (const line of lines) take(line);
  };
}

export function clientRunner(kernel: Kernel, models: Models, proxy: ModelProxy, client: CodingClient): RunnerKind {
  const perform = async (run: Run, id: string, token: string): Promise<string> => {
    const { settings } = run;
    const model = meteredModel(kernel, models, client, settings.model);
    // A missing key is better told now than by the client.
    if (model) endpointOf(model, kernel.secrets);
    const metered = model && { model, url: kernel.url + proxyPath(model.name) };
    const launch: Launch = { kernel, run, token, metered, ...(await run.folders()) };
    const [program, transcript] = [await client.prepare(launch), client.transcript(launch)];
    const meter = metered ? undefined : await SubscriptionMeter.open(kernel, models.meter, run, id);
    const exit = await run
      .exec({
        ...program,
        command: programPath(kernel.config.folder, settings.command ?? client.program),
        input: instructionsOf(run),
        onStdout: byLine((line) => {
          const event = eventIn(line);
          run.write(event ? transcript.read(event) : `${line}\n`);
          meter?.report(transcript.spent());
          if (transcript.answer !== undefined) meter?.finishing();
        }),
      })
      .finally(() => meter?.close(transcript.spent()));
    if (transcript.fault) throw new AmbitError("runner_failed", `${client.name}: ${transcript.fault}`);
    if (exit.code !== 0) throw new AmbitError("runner_failed", `${client.name} ${describeExit(exit)}`);
    if (transcript.answer === undefined) throw new AmbitError("no_result", `${client.name} ended without a result.`);
    return transcript.answer;
  };
  return {
    name: client.name,
    standalone: true,
    resumes: true,
    usesModels: true,
    async run(run) {
      const { id, token } = await run.credential();
      const stop = (error: AmbitError): void => run.stop(hopelessIfLasting(error));
      proxy.refusals.on(id, stop);
      try {
        return await perform(run, id, token);
      } catch (error) {
        throw hopelessIfLasting(error);
      } finally {
        proxy.refusals.off(id, stop);
      }
    },
  };
}
