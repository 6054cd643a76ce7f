/** Pins the package or image that a server's command fetches, so that the code behind approved tools stays the same. */
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import { readText } from "../../platform/files.ts";
import type { Entry } from "./entries.ts";

interface Launcher {
  /** The command with its leading arguments. */
  readonly starts: RegExp;
  /** Flags whose value is the package. */
  readonly naming: readonly string[];
  /** Other flags that take a value. */
  readonly valued: RegExp;
  /** Gives `spec` itself if there is nothing to pin. */
  pin(spec: string, folder: string): Promise<string>;
}

async function output(command: string, args: string[], cwd: string, input = ""): Promise<string> {
  const running = promisify(execFile)(command, args, { cwd, timeout: 30_000 });
  running.child.stdin?.on("error", () => {}).end(input);
  return (await running).stdout.trim();
}

async function pinNpm(spec: string, folder: string): Promise<string> {
  const [, name, range] = /^((?:@[\w.-]+\/)?\w[\w.-]*)(?:@([^:/]+))?$/.exec(spec) ?? [];
  if (!name || /^\d+\.\d+\.\d+/.test(range ?? "")) return spec;
  // Given a bare name, npx prefers what the project has installed, which its lock file pins.
  if (!range && existsSync(join(folder, "node_modules/.bin", name))) return spec;
  const installed = join(folder, "node_modules", name, "package.json");
  if (!range && existsSync(installed))
    return `${name}@${(JSON.parse(readText(installed)) as { version: string }).version}`;
  const found = JSON.parse(await output("npm", ["view", spec, "version", "--json", "--fetch-retries=0"], folder)) as
    | string
    | string[];
  return `${name}@${[found]
    .flat()
    .sort((a, b) => a.localeCompare(b, "en", { numeric: true }))
    .at(-1)}`;
}

async function pinPython(spec: string, folder: string): Promise<string> {
  const [, name] = /^(\w[\w.-]*(?:\[[\w,-]+\])?)(?:@latest)?$/.exec(spec) ?? [];
  if (!name) return spec;
  const compiled = await output("uv", ["pip", "compile", "-", "--no-deps", "--no-header", "--quiet"], folder, name);
  const version = /==(\S+)/.exec(compiled)?.[1];
  if (!version) throw new Error("No version was found.");
  return `${name}==${version}`;
}

async function pinImage(spec: string, folder: string): Promise<string> {
  if (spec.includes("@")) return spec;
  return output("docker", ["image", "inspect", "--format", "{{index .RepoDigests 0}}", spec], folder);
}

const LAUNCHERS: readonly Launcher[] = [
  {
    starts: /^(npx|bunx|pnpx|(pnpm|yarn) dlx|npm exec) /,
    naming: ["-p", "--package"],
    valued: /^--(registry|cache|prefix)$/,
    pin: pinNpm,
  },
  {
    starts: /^(uvx|uv tool run) /,
    naming: ["--from"],
    valued: /^(-p|--(python|with|index|index-url|directory|env-file))$/,
    pin: pinPython,
  },
  {
    starts: /^docker run /,
    naming: [],
    valued: /^(-[evpuwlhm]|--(?!rm$|interactive$|init$|tty$|read-only$|privileged$)[\w-]+)$/,
    pin: pinImage,
  },
];

/** Gives the entry with its version pinned, and a note if that could not be done. */
export async function pinned(entry: Entry, folder: string): Promise<{ entry: Entry; note?: string }> {
  const { command = "", args = [] } = entry;
  const line = [basename(command), ...args].join(" ");
  const launcher = LAUNCHERS.find(({ starts }) => starts.test(line));
  if (!launcher) return { entry };
  const first = (launcher.starts.exec(line)?.[0].trim().split(" ").length ?? 1) - 1;
  const at = args.findIndex(
    (arg, index) =>
      index >= first &&
      (arg.startsWith("-")
        ? launcher.naming.some((flag) => arg.startsWith(`${flag}=`))
        : !launcher.valued.test(args[index - 1] ?? "")),
  );
  const [, flag = "", spec] = /^(--?\w+=)?(.+)$/.exec(args[at] ?? "") ?? [];
  if (!spec) return { entry };
  try {
    return { entry: { ...entry, args: args.with(at, flag + (await launcher.pin(spec, folder))) } };
  } catch {
    return { entry, note: `The version of ${spec} could not be looked up, so it is not pinned.` };
  }
}
