import { z } from "zod";
import type { Config } from "../../kernel/config/load.ts";
import { defineSettings, stringList } from "../../kernel/config/settings.ts";
import type { PolicySet } from "./policy-set.ts";

/** By the snapshot's files, which a validation and the configuration that it leads to share. */
const compiled = new WeakMap<object, PolicySet>();

export const policiesOf = (config: Config): PolicySet | undefined => compiled.get(config.snapshot.files);

function isTimeZone(timeZone: string): boolean {
  try {
    return Boolean(timeZone === "UTC" || new Intl.DateTimeFormat("en", { timeZone }));
  } catch {
    return false;
  }
}

export const policySettings = defineSettings(
  {
    policies: stringList.describe("Cedar files. Their rules can forbid a call or hold it for a person."),
    policyTimeZone: z
      .string()
      .refine(isTimeZone, "Not a time zone. Write one such as Europe/Paris")
      .default("UTC")
      .describe("The zone of context.time in policies."),
  },
  {
    files: ({ policies }) => policies.map((file, at) => ({ file, path: ["policies", at] })),
    async validate({ policies, policyTimeZone }, validation) {
      if (policies.length === 0) return;
      const [{ parsePolicies }, { PolicySet }] = await Promise.all([import("./parse.ts"), import("./policy-set.ts")]);
      compiled.set(validation.files, new PolicySet(parsePolicies(policies, validation), policyTimeZone));
    },
  },
);
