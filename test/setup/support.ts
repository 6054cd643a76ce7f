import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { makeProject } from "../support/project.ts";

/** A project in which commands may leave a node running in the background. `files` may name `~/…`. */
export function clientProject({ files = {}, env, ...options } = {}) {
  const project = makeProject({ ...options, env: { AMBIT_PORT: "0", ...env } });
  const place = (name) => (name.startsWith("~/") ? join(project.userHome, name.slice(2)) : project.path(name));
  onTestFinished(() => project.cli(["stop"]));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(place(name)), { recursive: true });
    writeFileSync(place(name), typeof content === "string" ? content : `${JSON.stringify(content, null, 2)}\n`);
  }
  return Object.assign(project, {
    read: (name) => (existsSync(place(name)) ? readFileSync(place(name), "utf8") : undefined),
    /** Runs a command that must succeed, and gives its JSON. */
    async ambit(...args) {
      const { code, stdout, stderr } = await project.cli([...args, "--json"]);
      if (code !== 0) throw new Error(`ambit ${args.join(" ")} exited with ${code}: ${stderr}`);
      return args[0] === "log" ? stdout.split("\n").filter(Boolean).map(JSON.parse) : JSON.parse(stdout);
    },
  });
}
