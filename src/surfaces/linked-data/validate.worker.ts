import { parentPort } from "node:worker_threads";
import type { AgentType } from "../../kernel/identity/agent-types.ts";
import { documentValidator } from "./validate.ts";

parentPort?.on("message", async ([types, document]: [AgentType[], unknown]) =>
  parentPort?.postMessage(await documentValidator(types)(document)),
);
