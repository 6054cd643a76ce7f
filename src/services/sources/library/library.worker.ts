import { parentPort, workerData } from "node:worker_threads";
import { AmbitError, messageOf } from "../../../protocols/problem.ts";
import type { Reply, Task } from "./client.ts";
import { Library } from "./library.ts";

const send = (reply: Reply): void => parentPort?.postMessage(reply);
const library = new Library(workerData as string, () => send({ changed: true }));

parentPort?.on("message", async ({ id, method, args }: Task) => {
  try {
    send({ id, result: await Reflect.apply(library[method], library, args) });
  } catch (error) {
    send(error instanceof AmbitError ? { id, problem: error.toProblem() } : { id, failure: messageOf(error) });
  }
});
