import { z } from "zod";
import { costSchema } from "../../kernel/budget.ts";
import { defineSettings, typedText } from "../../kernel/config/settings.ts";

const texts = z.record(z.string(), typedText).default({});

const override = z.strictObject({
  effect: z.enum(["read", "act"]).optional(),
  actionType: z
    .string()
    .regex(/^[A-Za-z]\w*$/)
    .optional()
    .describe("What agent types see it as, such as Deploy. By default Observe or Act."),
  egress: z.boolean().optional(),
  destructive: z.boolean().optional(),
  labels: z.array(z.enum(["confidential", "untrusted"])).optional(),
  cost: costSchema.optional().describe("What one call is charged, besides the call itself."),
});

/** Keys that clients' own files have. They are accepted so that an entry pastes in, and grant nothing here. */
const FOR_CLIENTS = ["description", "alwaysLoad", "alwaysAllow", "autoApprove", "gallery", "version"] as const;

export const serverSchema = z.strictObject({
  type: z.enum(["stdio", "http", "streamable-http", "streamableHttp", "sse"]).optional(),
  command: z.string().min(1).optional(),
  args: z.array(typedText).default([]),
  env: texts,
  cwd: z.string().optional(),
  url: z.string().min(1).optional(),
  headers: texts,
  oauth: z
    .strictObject({
      clientId: z.string().optional(),
      clientSecret: z.string().optional(),
      scopes: z.string().optional().describe("Separated by spaces. By default, those that the server asks for."),
      callbackPort: z
        .unknown()
        .optional()
        .describe("Accepted so that an entry pastes in. The node's own port is used."),
    })
    .optional()
    .describe("For `ambit login`, where the provider does not register clients itself."),
  disabled: z.boolean().default(false),
  timeout: z
    .number()
    .min(1)
    .max(86_400_000)
    .default(600_000)
    .describe("Milliseconds that a call may go without an answer or progress."),
  perRun: z
    .boolean()
    .default(false)
    .describe("Give each run its own process or session, with the run's folder as its root."),
  prefix: z.boolean().default(true).describe("Show tools and prompts over MCP with the server's name in front."),
  protocol: z.enum(["auto", "2025", "2026"]).default("auto"),
  tools: z
    .record(z.string(), override)
    .default({})
    .describe("Overrides, by pattern of the tool's own name. Later patterns win."),
  ...(Object.fromEntries(FOR_CLIENTS.map((key) => [key, z.unknown().optional()])) as Record<never, never>),
});

export type ServerSettings = z.output<typeof serverSchema>;
export type Override = z.output<typeof override>;

const serverName = z
  .string()
  .regex(
    /^(?!host$|@|.*__)[^\p{C}*]{0,63}[^\p{C}*_]$/u,
    'A server\'s name has up to 64 characters, no "__" or "*", no "_" at the end, and is not "host"',
  );

export const gatewaySettings = defineSettings(
  { mcpServers: z.record(serverName, serverSchema).default({}) },
  {
    validate({ mcpServers }, validation) {
      for (const [name, { command, url }] of Object.entries(mcpServers)) {
        if (!command === !url)
          validation.problem(["mcpServers", name], `The server "${name}" needs either a command or a url.`);
        if (url && !url.includes("${") && !(URL.canParse(url) && /^https?:/i.test(url))) {
          validation.problem(["mcpServers", name, "url"], "A server's url starts with http:// or https://.");
        }
      }
    },
  },
);
