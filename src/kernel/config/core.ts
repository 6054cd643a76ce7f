import { z } from "zod";
import { budgetSchema } from "../budget.ts";
import { defineSettings, named, stringList } from "./settings.ts";

export const OPERATOR = "operator";
export const ANONYMOUS = "anonymous";
export const MEGABYTE = 1024 * 1024;

/** A tool's own name may hold spaces and commas, but not at its ends, or before what starts another pattern. */
const RUN_TOGETHER = /^\s|[\s,]$|\*,|[\s,](@|[\w-]*__)/;

/** Several names run together would be one pattern that matches nothing, and so a denial that denies nothing. */
const pattern = z
  .string()
  .min(1)
  .refine((text) => !RUN_TOGETHER.test(text), "Give each pattern as an item of its own, with no spaces around it");
const patterns = z.array(pattern).default([]);

const role = z.strictObject({
  inherits: stringList,
  allow: patterns,
  ask: patterns,
  deny: patterns,
  exempt: stringList.describe("Actions, by exact name, that wildcards and groups under `ask` skip. It grants nothing."),
});

const agent = z.strictObject({
  type: z.string().default("assistant"),
  roles: stringList,
  budget: budgetSchema.optional(),
  tools: z
    .enum(["list", "search"])
    .default("list")
    .describe("`search` shows find_tools and call_tool in place of a long list."),
});

export type Role = z.output<typeof role>;

/** A role and all its ancestors. */
export function withAncestors(names: readonly string[], roles: Readonly<Record<string, Role>>): Set<string> {
  const found = new Set(names.filter((name) => Object.hasOwn(roles, name)));
  for (const name of found)
    for (const parent of roles[name]?.inherits ?? []) if (Object.hasOwn(roles, parent)) found.add(parent);
  return found;
}

export const coreSettings = defineSettings(
  {
    name: z.string().min(1).max(200),
    roles: named(role.prefault({})),
    agents: named(agent.prefault({})),
    issuers: z
      .record(
        z.string().regex(/^(self|did:(key|web):\S+)$/, "An issuer is self, a did:key or a did:web"),
        named(stringList),
      )
      .default({})
      .describe("Trusted issuers of verifiable credentials, and the roles that each type of credential gives."),
    approvals: z
      .strictObject({
        holdSeconds: z
          .number()
          .min(0)
          .max(3600)
          .default(45)
          .describe("How long a held call waits before it answers pending."),
        expireMinutes: z.number().positive().max(525_600).default(60),
        notify: z.boolean().default(true).describe("Raise a desktop notification for each new inbox item."),
      })
      .prefault({}),
    retention: z
      .strictObject({
        days: z.number().min(0).default(14).describe("How long inputs and results are kept beside the log."),
        megabytes: z.number().min(0).default(1024),
      })
      .prefault({}),
    limits: z
      .strictObject({
        messageMegabytes: z.number().positive().max(256).default(32),
        jsonDepth: z.int().min(8).max(1000).default(128),
        documentMegabytes: z.number().positive().max(256).default(50),
        pendingApprovals: z.int().positive().default(200).describe("Held calls that one agent may have in the inbox."),
      })
      .prefault({}),
  },
  {
    validate({ roles, agents, issuers }, validation) {
      for (const [issuer, types] of Object.entries(issuers))
        for (const [type, given] of Object.entries(types)) validation.knownRoles(["issuers", issuer, type], given);
      for (const [name, { inherits }] of Object.entries(roles)) {
        validation.knownRoles(["roles", name, "inherits"], inherits);
        if (withAncestors(inherits, roles).has(name)) {
          validation.problem(
            ["roles", name, "inherits"],
            `The role "${name}" inherits from itself. Remove a link of the cycle.`,
          );
        }
      }
      for (const [name, agent] of Object.entries(agents)) {
        validation.knownRoles(["agents", name, "roles"], agent.roles);
        if (name === OPERATOR || name === ANONYMOUS)
          validation.problem(["agents", name], `"${name}" is reserved. Choose another name.`);
      }
    },
  },
);

export type CoreSettings = z.output<typeof coreSettings.schema>;
