/** Runs the real Claude Code and Codex in a test project, with its empty home, made-up keys and a scripted model. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { PROGRAMS } from "./install.js";

export { PROGRAMS };

/** The whole environment of either client. Nothing of the machine's own is passed on. */
export const clientEnv = (project, model) => ({
  PATH: `${dirname(process.execPath)}:/usr/bin:/bin`,
  HOME: project.userHome,
  ANTHROPIC_API_KEY: "made-up",
  ANTHROPIC_BASE_URL: model.url,
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  DISABLE_TELEMETRY: "1",
  DISABLE_ERROR_REPORTING: "1",
  DISABLE_AUTOUPDATER: "1",
  MOCK_API_KEY: "made-up",
});

/** The lines of a Codex `config.toml` that point it at the scripted model. */
export const codexProvider = (model) => `model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel = { exporter = "none", metrics_exporter = "none" }
[model_providers.mock]
name = "mock"
base_url = "${model.url}/v1"
env_key = "MOCK_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
`;

function launch(client, args, project, model) {
  const child = spawn(PROGRAMS[client], args, { cwd: project.folder, env: clientEnv(project, model) });
  onTestFinished(() => void child.kill());
  return child;
}

/** Runs a client to its end, and gives the JSON events that it printed. */
async function run(client, args, project, model) {
  const child = launch(client, args, project, model);
  child.stdin.end();
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")]);
  if (code !== 0) throw new Error(`${client} exited with ${code}:\n${stderr}\n${stdout}`);
  return stdout.trim().split("\n").map(JSON.parse);
}

/** Gives the conversation's id, for `resume`. */
export async function runClaude(project, model, { prompt = "Go.", resume, flags = [] } = {}) {
  const args = ["-p", prompt, "--output-format", "stream-json", "--verbose", "--permission-mode", "acceptEdits"];
  const events = await run("claude", [...args, ...(resume ? ["--resume", resume] : []), ...flags], project, model);
  return { events, id: events.at(-1).session_id };
}

export async function runCodex(project, model, { prompt = "Go.", resume, flags = [] } = {}) {
  const args = ["exec", "--json", "--skip-git-repo-check", "--sandbox", "workspace-write", ...flags];
  const events = await run("codex", [...args, ...(resume ? ["resume", resume] : []), prompt], project, model);
  return { events, id: events[0].thread_id };
}

/** Gives Codex its provider, and does what a user does on first opening the project: trusts it, then its hooks. */
export async function prepareCodex(project, model, { trustHooks = true } = {}) {
  const file = join(project.userHome, ".codex/config.toml");
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, `${codexProvider(model)}[projects.${JSON.stringify(project.folder)}]\ntrust_level = "trusted"\n`);
  if (!trustHooks) return;
  const server = launch("codex", ["app-server"], project, model);
  const send = (message) => server.stdin.write(`${JSON.stringify(message)}\n`);
  send({ id: 1, method: "initialize", params: { clientInfo: { name: "test", version: "0" } } });
  for await (const line of createInterface(server.stdout)) {
    const { id, result } = JSON.parse(line);
    if (id === 1) send({ id: 2, method: "hooks/list", params: { cwds: [project.folder] } });
    if (id !== 2) continue;
    for (const { key, currentHash } of result.data.flatMap(({ hooks }) => hooks))
      appendFileSync(file, `[hooks.state.${JSON.stringify(key)}]\ntrusted_hash = "${currentHash}"\n`);
    break;
  }
  server.stdin.end();
  await once(server, "exit");
}
