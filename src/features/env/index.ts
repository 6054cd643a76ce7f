/** Lets agents look after the variables that `env.variables` declares, without ever seeing a value. */
import { randomBytes } from "node:crypto";
import { z } from "zod";
import { defineAction, type Signatures } from "../../kernel/action.ts";
import { plainText, variableName } from "../../kernel/actions/common.ts";
import { unknownName } from "../../kernel/config/document.ts";
import type { Feature, Kernel } from "../../kernel/feature.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import { tasks } from "../../services/tasks/index.ts";
import { envSettings, NODE_STORE, type Variable } from "./settings.ts";
import { nodeStore, type SecretStore, storeOf } from "./stores.ts";

const READ = { group: "env", actionType: "Observe", effect: "read" } as const;
const WRITE = { group: "env", actionType: "ModifyState", effect: "act", destructive: true } as const;

/** A hosted store takes a while to answer for each variable. */
const AUDITED_AT_ONCE = 8;

type StoreState = "same" | "differs" | "missing" | "only_here" | "unreachable";

function envActions(kernel: Kernel) {
  const variables = (): Record<string, Variable> => kernel.config.read(envSettings).env.variables;
  const declared = (name: string): Variable => {
    const variable = Object.hasOwn(variables(), name) && variables()[name];
    if (variable) return variable;
    const known = unknownName("variable", name, Object.keys(variables()));
    throw new AmbitError("not_found", `${known} The operator declares them under env.variables.`);
  };
  const store = (name: string, wanted: string): SecretStore => {
    if (wanted === NODE_STORE) return nodeStore(kernel);
    const { stores } = declared(name);
    const config = stores.includes(wanted) && kernel.config.read(envSettings).env.stores[wanted];
    if (config) return storeOf(kernel, config);
    throw new AmbitError("forbidden", `${name} belongs only in: ${[NODE_STORE, ...stores].join(", ")}.`);
  };
  const describe = (name: string): Variable & { name: string; set: boolean } => ({
    name,
    ...declared(name),
    set: kernel.secrets.stored(name) !== undefined,
  });
  const compare = async (name: string, other: SecretStore): Promise<{ state: StoreState; problem?: string }> => {
    try {
      const [own, theirs] = [kernel.secrets.stored(name), await other.get(name)];
      if (theirs === undefined) return { state: "missing" };
      return { state: own === undefined ? "only_here" : own === theirs ? "same" : "differs" };
    } catch (error) {
      return { state: "unreachable", problem: messageOf(error) };
    }
  };
  return [
    defineAction({
      ...READ,
      name: "env_list",
      description: "The project's secret variables, and whether each is set. Never their values.",
      input: z.object({}),
      run: () => ({ variables: Object.keys(variables()).map(describe) }),
    }),
    defineAction({
      ...READ,
      name: "env_get",
      description: "Whether one secret variable is set, and where it belongs. Never its value.",
      input: z.object({ name: variableName }),
      run: ({ name }) => describe(name),
    }),
    defineAction({
      ...WRITE,
      name: "env_set",
      description: "Set, generate or delete a secret variable in the node's store.",
      input: z
        .object({
          name: variableName,
          // Hidden as soon as it is parsed, so that the inbox does not show it either.
          value: plainText(65_536)
            .transform((value) => kernel.secrets.hide(value))
            .optional(),
          generate: z.boolean().optional().describe("Make a random value that nobody sees."),
          delete: z.boolean().optional(),
        })
        .refine(
          (input) => [input.value !== undefined, input.generate, input.delete].filter(Boolean).length === 1,
          "Give one of value, generate and delete",
        ),
      keepInput: ({ value: _value, ...rest }) => rest,
      async run({ name, value, generate }, call) {
        const next = generate ? randomBytes(32).toString("base64url") : value;
        if (declared(name).protected && !next) {
          throw new AmbitError("forbidden", `${name} is protected, so it cannot be deleted or emptied.`);
        }
        call.annotate({ variable: name });
        await store(name, NODE_STORE).set(name, next);
        return describe(name);
      },
    }),
    defineAction({
      ...WRITE,
      egress: true,
      name: "env_sync",
      description: "Copy a secret variable from one store to another. The value is not shown.",
      input: z.object({
        name: variableName,
        from: z.string().default(NODE_STORE),
        to: z.string(),
        reason: z.string().trim().max(1000).optional().describe("Needed to send a protected secret to a remote store."),
      }),
      async run({ name, from, to, reason }, call) {
        const [variable, source, target] = [declared(name), store(name, from), store(name, to)];
        if (variable.protected && target.remote && !reason) {
          throw new AmbitError("reason_required", `${name} is protected, and ${to} is remote. Give a reason.`);
        }
        call.annotate({ variable: name, from, to });
        const value = await source.get(name);
        if (!value) throw new AmbitError("not_found", `${name} is not set in ${from}.`);
        if (/^[“„‘].*[”“’]$/s.test(value))
          throw new AmbitError("store_failed", `${name} is in curly quotes in ${from}. Use straight ones.`);
        const changed = (await target.get(name)) !== kernel.secrets.hide(value);
        if (changed) await target.set(name, value);
        return { name, from, to, changed };
      },
    }),
    defineAction({
      ...READ,
      name: "env_audit",
      description: "Where the stores differ from the node's: which variables are unset, missing or different.",
      input: z.object({}),
      async run() {
        const all = Object.keys(variables()).map(describe);
        const opened = new Map<string, SecretStore>();
        const places = all.flatMap(({ name, stores }) => stores.map((other) => ({ name, store: other })));
        const differences = [];
        while (places.length > 0) {
          const some = places.splice(0, AUDITED_AT_ONCE).map(async (place) => {
            const other = opened.get(place.store) ?? store(place.name, place.store);
            opened.set(place.store, other);
            return { ...place, ...(await compare(place.name, other)) };
          });
          differences.push(...(await Promise.all(some)).filter(({ state }) => state !== "same"));
        }
        return { unset: all.filter(({ set }) => !set).map(({ name }) => name), differences };
      },
    }),
  ];
}

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof envActions> {}
}

export const env: Feature = {
  name: "env",
  settings: envSettings,
  create(kernel) {
    kernel
      .use(tasks)
      .hideFromRuns((config) => Object.values(config.read(envSettings).env.stores).flatMap(({ file }) => file ?? []));
    return { actions: envActions(kernel) };
  },
};
