/** Versioned texts that override a default. What is not named here cannot be modified. */
import { Script } from "node:vm";
import { z } from "zod";
import type { Config } from "../../kernel/config/load.ts";
import type { Db } from "../../platform/store/store.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import { modelSettings } from "../../services/models/index.ts";
import { listObjects } from "./journal.ts";
import { OBJECT_TYPES } from "./objects.ts";
import { PROMPTS } from "./prompts.ts";
import { labSettings, MODEL_STEPS, type Tunables, tunables } from "./settings.ts";

export const BEHAVIOUR = /^behaviour\.[a-z][\w-]{0,40}$/;
/** A behaviour reads `input` and prints. This turns away the plain attempts at more; the sandbox is what confines it. */
const OUT_OF_SCOPE = /\b(?:require|import|fetch|eval|Function|WebSocket)(?=\s*\()|\bprocess(?=\.\w|\[)/;
export const MAX_SEAM_CHARACTERS = 50_000;

/** Each seam's text at version 0. */
function seamDefaults(config: Config): Map<string, string> {
  const { lab } = config.read(labSettings);
  return new Map([
    ["charter.mission", ""],
    ...MODEL_STEPS.map((step) => [`prompt.${step}`, PROMPTS[step]] as const),
    ...Object.keys(tunables.shape).map((name) => [`setting.${name}`, String(lab[name as keyof Tunables])] as const),
    ...MODEL_STEPS.map((step) => [`setting.model.${step}`, lab.models[step] ?? ""] as const),
    ...OBJECT_TYPES.map((type) => [`template.feed.${type}`, "{summary}"] as const),
  ]);
}

const refused = (message: string): AmbitError => new AmbitError("seam_refused", message);

export function requireSeamName(config: Config, name: string): void {
  if (seamDefaults(config).has(name)) return;
  if (!BEHAVIOUR.test(name)) throw refused(`${name} cannot be modified. "ambit lab seams" lists what can.`);
  if (!config.read(labSettings).lab.behaviours)
    throw refused("Agent-written behaviours are off. The operator can set lab.behaviours: true.");
}

const settingValue = (text: string): number | string => (/^-?[\d.]+$/.test(text.trim()) ? Number(text) : text.trim());

/** Throws `seam_refused` unless this text may stand under this name. */
export function checkSeam(config: Config, name: string, text: string): void {
  requireSeamName(config, name);
  if (name.startsWith("setting.model.")) {
    if (!Object.hasOwn(config.read(modelSettings).models, text.trim())) throw refused("No such model is configured.");
  } else if (name.startsWith("setting.")) {
    const { error } = tunables.safeParse({ [name.slice("setting.".length)]: settingValue(text) });
    if (error) throw refused(`${name}: ${z.prettifyError(error).split("\n")[0]?.slice(2)}`);
  } else if (BEHAVIOUR.test(name)) {
    try {
      // Compiled for its syntax, and never run here.
      new Script(text);
    } catch (error) {
      throw refused(`${name} is not valid JavaScript: ${messageOf(error)}`);
    }
    const [reach] = OUT_OF_SCOPE.exec(text) ?? [];
    if (reach) throw refused(`${name} uses ${reach}. A behaviour may only read input and print with console.log.`);
  }
}

/** The seams in force at one moment. It notes which were read, so that an output can record their versions. */
export class Seams {
  readonly used: Record<string, number> = {};
  readonly approved: ReadonlyMap<string, { version: number; content: string | null }>;
  readonly #defaults: Map<string, string>;

  private constructor(config: Config, approved: Seams["approved"]) {
    [this.#defaults, this.approved] = [seamDefaults(config), approved];
  }

  static async load(db: Db, config: Config): Promise<Seams> {
    return new Seams(config, new Map((await listObjects(db, "seam")).map((seam) => [seam.key, seam])));
  }

  names(): string[] {
    return [...new Set([...this.#defaults.keys(), ...this.approved.keys()])];
  }

  version(name: string): number {
    return this.approved.get(name)?.version ?? 0;
  }

  text(name: string): string {
    if (this.version(name) > 0) this.used[name] = this.version(name);
    return this.approved.get(name)?.content ?? this.#defaults.get(name) ?? "";
  }

  setting<Name extends keyof Tunables>(name: Name): Tunables[Name] {
    return tunables.parse({ [name]: settingValue(this.text(`setting.${name}`)) })[name];
  }
}
