import { z } from "zod";
import { defineAction } from "../action.ts";
import type { Kernel } from "../feature.ts";
import { OPERATOR_CREDENTIALS, OPERATOR_READ, variableName } from "./common.ts";

export const secretActions = (kernel: Kernel) => [
  defineAction({
    ...OPERATOR_READ,
    name: "list_secrets",
    description: "The names in the secret store.",
    input: z.object({}),
    run: () => kernel.secrets.names(),
  }),
  defineAction({
    ...OPERATOR_CREDENTIALS,
    effect: "act",
    name: "set_secret",
    description: "Store a secret for the configuration to refer to, or with a null value delete it.",
    input: z.object({ name: variableName, value: z.string().max(65_536).nullable() }),
    keepInput: ({ name }) => ({ name }),
    async run({ name, value }, call) {
      if (value === null) kernel.secrets.delete(name);
      else kernel.secrets.set(name, value);
      await call.commit((tx) => tx.announce("secret", name));
      return { name };
    },
  }),
];
