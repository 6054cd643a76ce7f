/** Installs the real Claude Code and Codex (about 750 MB) into a cache folder of their own, once. */
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const VERSIONS = { "@anthropic-ai/claude-code": "2.1.358", "@openai/codex": "0.177.4" };

export const CACHE =
  process.env.AMBIT_TEST_CLIENTS_CACHE ?? join(tmpdir(), `ambit-clients-${Object.values(VERSIONS).join("-")}`);

/** Install scripts are skipped, so Claude Code's binary is taken from its platform package. */
export const PROGRAMS = {
  claude: join(CACHE, `node_modules/@anthropic-ai/claude-code-${process.platform}-${process.arch}/claude`),
  codex: join(CACHE, "node_modules/.bin/codex"),
};

export function installClients() {
  const done = join(CACHE, "installed");
  if (existsSync(done)) return;
  mkdirSync(CACHE, { recursive: true });
  writeFileSync(join(CACHE, "package.json"), JSON.stringify({ private: true, dependencies: VERSIONS }));
  execFileSync("npm", ["install", "--prefix", CACHE, "--ignore-scripts", "--no-audit", "--no-fund"], {
    cwd: CACHE,
    stdio: "inherit",
  });
  writeFileSync(done, "");
}
