/** Turns each client's way of describing a server into an `mcpServers` entry. */
import { existsSync } from "node:fs";
import { basename, resolve } from "node:path";
import { parse as parseEnv } from "dotenv";
import { z } from "zod";
import { readText } from "../../platform/files.ts";
import { SERVER_NAME } from "../../protocols/hooks.ts";
import { isObject } from "../../protocols/json.ts";

export interface Entry {
  type?: "sse";
  command?: string;
  args?: string[];
  env?: Record<string, string>;
  cwd?: string;
  url?: string;
  headers?: Record<string, string>;
  timeout?: number;
  disabled?: true;
}

const text = z.union([z.string(), z.number(), z.boolean()]).transform(String);
const texts = z.record(z.string(), text.nullable()).default({});

const clientEntry = z
  .object({
    type: z.string().optional(),
    command: z.string().trim().min(1).optional(),
    args: z.array(text).default([]),
    env: texts,
    envFile: z.string().optional(),
    cwd: z.string().optional(),
    url: z.string().trim().min(1).optional(),
    headers: texts,
    disabled: z.boolean().optional(),
    // Codex
    enabled: z.boolean().optional(),
    env_vars: z.array(z.union([z.string(), z.object({ name: z.string() }).transform(({ name }) => name)])).default([]),
    http_headers: texts,
    env_http_headers: texts,
    bearer_token_env_var: z.string().optional(),
    tool_timeout_sec: z.number().min(1).max(86_400).optional(),
  })
  .refine(({ command, url }) => command ?? url, "it has no command and no url");

/** A name that `ambit.yaml` accepts. */
export function serverNameFor(name: string): string {
  const clean = name
    .replace(/[\p{C}*]|^@/gu, "")
    .replace(/_{2,}/g, "_")
    .slice(0, 60)
    .replace(/_$/, "");
  return clean === "" || clean === "host" ? `${clean || "mcp"}-server` : clean;
}

export const variableNameFor = (...parts: string[]): string =>
  parts
    .join("_")
    .replace(/\W+/g, "_")
    .replace(/^(?=\d)/, "_")
    .toUpperCase()
    .slice(0, 120);

/** Whether this is the entry that `ambit connect` writes. */
export function isRelay(name: string, given: unknown): boolean {
  const args = isObject(given) && Array.isArray(given.args) ? given.args : [];
  return name === SERVER_NAME && args.includes("mcp") && args.includes("--agent");
}

/** Gives the entry, or why there is none. */
export function entryFrom(given: unknown, folder: string): Entry | string {
  const parsed = clientEntry.safeParse(given);
  if (!parsed.success) return parsed.error.issues.map(({ path, message }) => [...path, message].join(": ")).join("; ");
  const { type, command, args, env, envFile, cwd, url, headers, ...more } = parsed.data;
  const editorVariables = (value: string, root = "${workspaceFolder}"): string =>
    value
      .replace(/\$\{(workspaceFolder|workspaceRoot|CLAUDE_PROJECT_DIR(:-[^}]*)?)\}/g, () => root)
      .replaceAll("${workspaceFolderBasename}", () => basename(folder))
      .replaceAll("${userHome}", "${HOME}")
      .replace(/\$\{(pathSeparator|\/)\}/g, "/")
      .replace(/\$\{input:([^}]+)\}/g, (_, id: string) => `\${${variableNameFor(id)}}`);
  const map = (pairs: [string, string | null | undefined][]): Record<string, string> | undefined => {
    const present = pairs.flatMap(([key, value]) => (typeof value === "string" ? [[key, editorVariables(value)]] : []));
    return present.length > 0 ? Object.fromEntries(present) : undefined;
  };
  const common: Entry = {
    timeout: more.tool_timeout_sec && more.tool_timeout_sec * 1000,
    disabled: more.disabled || more.enabled === false || undefined,
  };
  if (command) {
    const file = envFile && resolve(folder, editorVariables(envFile, folder));
    if (file && !existsSync(file)) return `its envFile ${file} does not exist`;
    return {
      command: editorVariables(command),
      args: args.length > 0 ? args.map((arg) => editorVariables(arg)) : undefined,
      env: map([
        ...Object.entries(file ? parseEnv(readText(file)) : {}),
        ...more.env_vars.map((name): [string, string] => [name, `\${${name}:-}`]),
        ...Object.entries(env),
      ]),
      cwd: cwd && editorVariables(cwd, "."),
      ...common,
    };
  }
  if (!/^(https?:\/\/|\$\{)/i.test(url ?? "")) return "its url does not start with http:// or https://";
  return {
    type: type === "sse" ? type : undefined,
    url: url && editorVariables(url),
    headers: map(
      [
        ...Object.entries({ ...headers, ...more.http_headers }),
        ...Object.entries(more.env_http_headers).map(([header, name]): [string, string] => [header, `\${${name}}`]),
        ["Authorization", more.bearer_token_env_var && `Bearer \${${more.bearer_token_env_var}}`],
      ].filter(([, value]) => value !== undefined) as [string, string][],
    ),
    ...common,
  };
}
