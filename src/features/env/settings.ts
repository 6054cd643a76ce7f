import { z } from "zod";
import { variableName } from "../../kernel/actions/common.ts";
import { defineSettings, named, stringList } from "../../kernel/config/settings.ts";

/** The name of the node's own secret store, which every variable belongs in. */
export const NODE_STORE = "node";

const store = z.strictObject({
  file: z.string().min(1).optional().describe("A dotenv file."),
  command: z.string().min(1).optional().describe("A program in front of a remote store."),
  args: stringList,
});

const variable = z.strictObject({
  description: z.string().optional(),
  stores: stringList.describe("The other stores that it may be copied to."),
  protected: z.boolean().default(true).describe("It cannot be deleted, and goes to a remote store only with a reason."),
});

export type StoreConfig = z.output<typeof store>;
export type Variable = z.output<typeof variable>;

export const envSettings = defineSettings(
  {
    env: z
      .strictObject({ stores: named(store), variables: z.record(variableName, variable.prefault({})).default({}) })
      .prefault({}),
  },
  {
    validate({ env }, validation) {
      for (const [name, { file, command }] of Object.entries(env.stores)) {
        const path = ["env", "stores", name];
        if (name === NODE_STORE) validation.problem(path, `"${name}" is the node's own store. Choose another name.`);
        if (!file === !command) validation.problem(path, "A store has either `file` or `command`.");
      }
      for (const [name, { stores }] of Object.entries(env.variables)) {
        for (const each of stores) {
          validation.known(["env", "variables", name, "stores"], "store", each, Object.keys(env.stores));
        }
      }
    },
  },
);
