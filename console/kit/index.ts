/** Everything that a page is written with. */
export type { InputOf, ResultOf } from "../../src/client/client.ts";
export * from "./actions.ts";
export * from "./forms.tsx";
export * from "./graph.tsx";
export * from "./layout.tsx";
export * from "./router.tsx";
export { call } from "./session.ts";
export * from "./table.tsx";
export * from "./text.tsx";
