/** Reads one long plan. */
import { parentPort, workerData } from "node:worker_threads";
import { AmbitError } from "../../protocols/problem.ts";
import { readPlan } from "./plan.ts";

try {
  parentPort?.postMessage({ plan: readPlan(...(workerData as Parameters<typeof readPlan>)) });
} catch (error) {
  if (!(error instanceof AmbitError)) throw error;
  parentPort?.postMessage({ problem: error.toProblem() });
}
