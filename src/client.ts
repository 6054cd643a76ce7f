/** `ambit/client`: runs wherever `fetch` does. */
export * from "./client/client.ts";
export { AmbitError, type Problem } from "./protocols/problem.ts";
