/** `ambit/client`: runs wherever `fetch` does. */
// The empty import brings in each feature's action types, and no code.
import type {} from "./node/features.ts";

export * from "./client/client.ts";
export { AmbitError, type Problem } from "./protocols/problem.ts";
