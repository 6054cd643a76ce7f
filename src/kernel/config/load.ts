import { statSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { z } from "zod";
import { readText } from "../../platform/files.ts";
import { digestOf } from "../../protocols/jcs.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { type AgentType, BUILT_IN_TYPES } from "../identity/agent-types.ts";
import { type CoreSettings, coreSettings } from "./core.ts";
import { invalidFile, type Mistake, UserDocument, unknownName } from "./document.ts";
import type { Settings, Snapshot, Validation } from "./settings.ts";

/** A checked configuration. It never changes; applying another makes a new one. */
export interface Config extends CoreSettings {
  /** Zero until it is applied. */
  readonly version: number;
  readonly snapshot: Snapshot;
  /** The folder that paths are relative to. */
  readonly folder: string;
  readonly agentTypes: ReadonlyMap<string, AgentType>;
  read<Values>(settings: Settings<Values>): Values;
}

export const snapshotDigest = ({ text, files }: Snapshot): string => digestOf({ text, files });

const MAX_FILE_BYTES = 4 * 1024 * 1024;

function readConfigText(file: string): string {
  const stats = statSync(file, { throwIfNoEntry: false });
  if (!stats?.isFile()) throw new AmbitError("invalid_config", `There is no file ${file}.`);
  if (stats.size > MAX_FILE_BYTES) throw new AmbitError("invalid_config", `${file} is over the limit of 4 MB.`);
  return readText(file).replace(/\r\n?/g, "\n");
}

/** Turns files into a `Config`, for one node's set of features. Every method throws `invalid_config`. */
export class ConfigLoader {
  /** The schema of the whole file. */
  readonly schema: z.ZodObject;
  readonly #settings: readonly Settings[];
  #last: { name: string; text: string; document: UserDocument } | undefined;
  #filesInForce: Snapshot["files"] = {};

  constructor(settings: readonly Settings[]) {
    this.#settings = [coreSettings, ...settings];
    this.schema = z.strictObject(Object.assign({}, ...this.#settings.map(({ schema }) => schema.shape)));
  }

  /** Reads the file and those that it names. */
  snapshot(file: string): Snapshot {
    const [name, text] = [basename(file), readConfigText(file)];
    const document = this.#document(name, text);
    const values = document.parse(this.schema);
    const files: Record<string, string> = {};
    for (const { file: named, path } of this.#settings.flatMap((settings) => settings.files?.(values) ?? [])) {
      try {
        files[named] = readConfigText(resolve(dirname(file), named));
      } catch (error) {
        throw error instanceof AmbitError ? invalidFile([document.mistake(path, error.message)]) : error;
      }
    }
    return { name, text, files };
  }

  async fromFile(file: string): Promise<Config> {
    const snapshot = this.snapshot(file);
    // Each half is slow for a long file, and calls are waiting.
    await nextTurn();
    return this.compile(snapshot, dirname(file), 0);
  }

  async compile(snapshot: Snapshot, folder: string, version: number): Promise<Config> {
    const document = this.#document(snapshot.name, snapshot.text);
    const values = document.parse(this.schema);
    const read = <Values>(_: Settings<Values>): Values => values as Values;
    const core = read(coreSettings);
    const mistakes: Mistake[] = [];
    const validation: Validation = {
      folder,
      files: snapshot.files,
      replaces: version > 0 ? {} : this.#filesInForce,
      stored: version > 0,
      settings: this.#settings,
      read,
      problem: (path, message) => void mistakes.push(document.mistake(path, message)),
      problemIn: (file, line, message) => void mistakes.push({ file, line, message }),
      known(path, what, name, valid) {
        const names = [...valid];
        if (!names.includes(name)) validation.problem(path, unknownName(what, name, names));
      },
      knownRoles(path, roles) {
        for (const [at, role] of roles.entries())
          validation.known([...path, at], "role", role, Object.keys(core.roles));
      },
    };
    const defined = this.#settings.flatMap((settings) => settings.agentTypes?.(values, validation) ?? []);
    const agentTypes = new Map([...BUILT_IN_TYPES, ...defined].map((type) => [type.name, type]));
    for (const [name, { type }] of Object.entries(core.agents)) {
      validation.known(["agents", name, "type"], "agent type", type, agentTypes.keys());
    }
    for (const settings of this.#settings) await settings.validate?.(values, validation);
    if (mistakes.length > 0) throw invalidFile(mistakes);
    if (version > 0) this.#filesInForce = snapshot.files;
    return { ...core, version, snapshot, folder, agentTypes, read };
  }

  /** One edit is read several times on its way into force, and most of the time goes on its YAML. */
  #document(name: string, text: string): UserDocument {
    if (this.#last?.name !== name || this.#last.text !== text)
      this.#last = { name, text, document: new UserDocument(name, text) };
    return this.#last.document;
  }
}
