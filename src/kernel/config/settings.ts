import { z } from "zod";
import type { AgentType } from "../identity/agent-types.ts";

export type Path = readonly (string | number)[];

/** The configuration file and the files that it names, as they were when applied. */
export interface Snapshot {
  /** The file's base name, for messages. */
  readonly name: string;
  readonly text: string;
  /** By the path that the configuration gives. */
  readonly files: Readonly<Record<string, string>>;
}

export interface Validation {
  /** The folder that paths are relative to. */
  readonly folder: string;
  readonly files: Snapshot["files"];
  /** The files of the configuration that this one would replace. None at a first start, or when `stored`. */
  readonly replaces: Snapshot["files"];
  /** True when a stored snapshot is reopened. Skip checks on the disk then: what was applied must still load. */
  readonly stored: boolean;
  /** Every feature's settings, for one that others extend. */
  readonly settings: readonly Settings[];
  read<Values>(settings: Settings<Values>): Values;
  /** Reports a mistake at a key of the configuration file. */
  problem(path: Path, message: string): void;
  /** Reports a mistake in a file that the configuration names. */
  problemIn(file: string, line: number, message: string): void;
  /** Reports `name` unless it is among `valid`, with the nearest one that is. */
  known(path: Path, what: string, name: string, valid: Iterable<string>): void;
  knownRoles(path: Path, roles: readonly string[]): void;
}

/** Some top-level keys of `ambit.yaml`, and how to check them. */
export interface Settings<Values = unknown> {
  readonly schema: z.ZodType<Values> & { readonly shape: z.ZodRawShape };
  /** The files to put in the snapshot, and the key that names each. An edit to one grants nothing until applied. */
  files?(values: Values): readonly { readonly file: string; readonly path: Path }[];
  /** Agent types that these settings define. Runs before `validate`. */
  agentTypes?(values: Values, validation: Validation): readonly AgentType[];
  validate?(values: Values, validation: Validation): void | Promise<void>;
}

/** Use `z.strictObject` inside `shape`, so that an unknown key is an error. */
export function defineSettings<Shape extends z.ZodRawShape>(
  shape: Shape,
  rules: Omit<Settings<z.output<z.ZodObject<Shape>>>, "schema"> = {},
): Settings<z.output<z.ZodObject<Shape>>> {
  return { schema: z.object(shape), ...rules };
}

/** The name of an agent, role, source or the like. */
export const nameSchema = z
  .string()
  .regex(
    /^[\p{L}\p{N}][\p{L}\p{M}\p{N}_.:-]{0,63}$/u,
    "A name has up to 64 letters, digits and _ . : - and starts with a letter or digit",
  );

/** A map of named things, empty by default. */
export function named<Value extends z.ZodType>(value: Value): z.ZodDefault<z.ZodRecord<z.ZodString, Value>> {
  return z.record(nameSchema, value).default({});
}

export const stringList = z.array(z.string().min(1)).default([]);

/** An argument or a variable, which people leave unquoted. `UserDocument` gives it as typed: `1.10`, not `1.1`. */
export const typedText = z.string().meta({ type: ["string", "number", "boolean"] });

/** The address of a service that is sent secrets: https, unless it is on this machine. */
export const secureUrl = z.url().regex(/^(https:\/\/|http:\/\/(127\.0\.0\.1|localhost)([:/]|$))/, "Use https");
