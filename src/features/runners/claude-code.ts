import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import type { JsonObject } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import { type Spend, spendOf } from "../../services/models/prices.ts";
import { toolLine } from "./agent.ts";
import type { CodingClient, Launch, Transcript } from "./client.ts";
import { usageFromAnthropic } from "./wire.ts";

const FILE_TOOLS = ["Read", "Edit", "Write", "Glob", "Grep"];
const LOGIN_SECRET = "CLAUDE_CODE_OAUTH_TOKEN";
const NO_LOGIN =
  "Claude Code has no way to sign in. For a subscription, run `claude setup-token` and then " +
  `\`ambit secret set ${LOGIN_SECRET}\`. For an API key, add an anthropic model under models: in ambit.yaml.`;

const counts = z.record(z.string(), z.unknown());
const block = z.looseObject({ type: z.string(), text: z.string().optional(), name: z.string().optional() });
const message = z.object({ id: z.string(), model: z.string(), usage: counts, content: z.array(block) });
const modelUsage = z.object({
  inputTokens: z.number(),
  outputTokens: z.number(),
  cacheCreationInputTokens: z.number(),
});

/** The events that matter here. */
const eventSchema = z.union([
  z.object({ type: z.literal("system"), mcp_servers: z.array(z.object({ name: z.string(), status: z.string() })) }),
  z.object({ type: z.literal("assistant"), message }),
  z.object({
    type: z.literal("stream_event"),
    event: z.object({ message: message.optional(), usage: counts.optional() }),
  }),
  z.object({ type: z.literal("user"), message: z.object({ content: z.array(block) }) }),
  z.object({
    type: z.literal("result"),
    is_error: z.boolean(),
    subtype: z.string(),
    result: z.string().optional(),
    total_cost_usd: z.number(),
    modelUsage: z.record(z.string(), modelUsage),
  }),
]);

class ClaudeTranscript implements Transcript {
  answer: string | undefined;
  fault: string | undefined;
  /** The replies before the latest one, whose counts can still rise. */
  #earlier: Spend = { tokens: 0, usd: 0 };
  #latest: { id: string; model: string; usage: JsonObject } | undefined;
  #total: Spend = this.#earlier;

  read(given: JsonObject): string {
    const event = eventSchema.safeParse(given).data;
    switch (event?.type) {
      case "system":
        // Claude Code would carry on without its tools, and exit 0.
        if (event.mcp_servers.some(({ name, status }) => name === "ambit" && status === "failed")) {
          this.fault = "it could not reach the node's MCP endpoint.";
        }
        return "";
      case "stream_event":
        this.#count(event.event.message, event.event.usage);
        return "";
      case "assistant":
        this.#count(event.message);
        return event.message.content
          .map(({ text, name, input }) => (name ? toolLine(name, input) : text ? `${text}\n` : ""))
          .join("");
      case "user":
        return event.message.content
          .map((part) => (part.is_error ? `! ${clip(JSON.stringify(part.content), 500)}\n` : ""))
          .join("");
      case "result": {
        const each = Object.values(event.modelUsage);
        const tokens = each.reduce(
          (sum, used) => sum + used.inputTokens + used.cacheCreationInputTokens + used.outputTokens,
          0,
        );
        this.#total = { tokens, usd: event.total_cost_usd };
        if (event.is_error) this.fault = event.result ?? event.subtype;
        else this.answer = event.result;
        return "";
      }
      default:
        return "";
    }
  }

  spent(): Spend {
    return this.#total;
  }

  #count(reply: z.output<typeof message> | undefined, update?: JsonObject): void {
    if (reply && reply.id !== this.#latest?.id) [this.#earlier, this.#latest] = [this.#total, reply];
    else if (!update) return;
    if (!this.#latest) return;
    const { model, usage } = this.#latest;
    for (const [name, value] of Object.entries(update ?? {})) usage[name] = value ?? usage[name];
    const { tokens, usd } = spendOf({ provider: "anthropic", model }, usageFromAnthropic(usage));
    this.#total = {
      tokens: this.#earlier.tokens + tokens,
      usd: usd === undefined ? undefined : (this.#earlier.usd ?? 0) + usd,
    };
  }
}

function signIn({ kernel, run, token, metered }: Launch): Record<string, string | undefined> {
  if (metered) {
    const limit = String(metered.model.clientOutputTokens);
    return { ANTHROPIC_BASE_URL: metered.url, ANTHROPIC_AUTH_TOKEN: token, CLAUDE_CODE_MAX_OUTPUT_TOKENS: limit };
  }
  const login = kernel.secrets.get(LOGIN_SECRET);
  if (login) return { [LOGIN_SECRET]: login };
  // Unconfined, it has the user's home, and the login that is kept there.
  if (!run.settings.sandbox || LOGIN_SECRET in run.settings.env) return {};
  throw new AmbitError("no_model", NO_LOGIN);
}

export const claudeCode: CodingClient = {
  name: "claude-code",
  program: "claude",
  provider: "anthropic",
  transcript: () => new ClaudeTranscript(),
  async prepare(launch) {
    const { kernel, run, token, home, metered } = launch;
    const mcpConfig = join(home, "mcp.json");
    const server = { type: "http", url: `${kernel.url}/mcp`, headers: { Authorization: `Bearer ${token}` } };
    await writeFile(mcpConfig, JSON.stringify({ mcpServers: { ambit: { ...server, alwaysLoad: true } } }), {
      flag: "wx",
    });
    // A shell ends the client's own confinement, and could read a subscription's token.
    const shell = run.settings.sandbox && metered ? ["Bash"] : [];
    const model = metered ? metered.model.model : run.settings.model;
    return {
      args: [
        ...["-p", "--output-format", "stream-json", "--verbose", "--no-session-persistence"],
        ...(metered ? [] : ["--include-partial-messages"]),
        ...["--restricted", "--tools", [...FILE_TOOLS, ...shell].join(","), "--disable-slash-commands"],
        ...["--strict-mcp-config", "--mcp-config", mcpConfig, "--allowedTools", ["mcp__ambit", ...shell].join(",")],
        ...["--permission-mode", "acceptEdits", "--permission-prompts", "none"],
        ...(model ? ["--model", model] : []),
        ...run.settings.args,
      ],
      env: {
        ...signIn(launch),
        CLAUDE_CODE_TMPDIR: join(home, "tmp"),
        CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
        DISABLE_AUTOUPDATER: "1",
      },
      home: metered ? home : undefined,
      network: metered ? [] : ["api.anthropic.com"],
    };
  },
};
