import type { JsonObject } from "../protocols/json.ts";
import type { Caller } from "./identity/caller.ts";

export type ResourceList = "resources" | "resourceTemplates" | "prompts";

/** A request for something that MCP has besides tools. A prompt is named as it was listed. */
export type ResourceRequest =
  | { readonly method: "resources/read" | "resources/subscribe"; readonly uri: string }
  | { readonly method: "prompts/get"; readonly name: string; readonly arguments?: JsonObject }
  | { readonly method: "completion/complete"; readonly params: JsonObject & { readonly ref: JsonObject } };

/** The action that answers a request, and how its result looks in MCP if it does not already. */
export interface ResourceRoute {
  readonly action: string;
  readonly input: unknown;
  /** The provider does not know the URI, but may be able to read it. Any other route comes first. */
  readonly guess?: boolean;
  present?(result: unknown): JsonObject;
}

/** Shows a feature's content as MCP resources and prompts. Content is only ever read by an action, through the gate. */
export interface ResourceProvider {
  /** MCP definitions of only what this caller may use. Call `catalog.changed()` when they may have changed. */
  list(kind: ResourceList, caller: Caller): readonly JsonObject[] | Promise<readonly JsonObject[]>;
  /** Gives nothing for what is not this provider's, or not this caller's to know of. */
  route(request: ResourceRequest, caller: Caller): ResourceRoute | undefined;
  /** Reports that a resource has changed. Only subscribers for whom `mayHear` holds are told. */
  watch?(updated: (uri: string, mayHear: (caller: Caller) => boolean) => void): void;
}
