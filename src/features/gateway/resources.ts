/** Which of a server's prompts and resources a caller sees, and which action serves a request for one. */
import { UriTemplate } from "@modelcontextprotocol/client";
import type { ResourceList, ResourceRequest, ResourceRoute } from "../../kernel/resources.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { promptName, READ_RESOURCE, SUBSCRIBE } from "./actions.ts";
import type { Definition, Inventory } from "./connect.ts";
import { actionName } from "./review.ts";

/** One server as one caller finds it. */
export interface ServerView {
  readonly name: string;
  readonly prefix: boolean;
  readonly inventory: Inventory | undefined;
  /** Takes the part of an action's name after `<server>__`. */
  offers(suffix: string): boolean;
}

const shownPrompt = (view: ServerView, name: string): string => (view.prefix ? actionName(view.name, name) : name);

function fitsTemplate({ uriTemplate }: Definition, uri: string): boolean {
  try {
    return uriTemplate === uri || new UriTemplate(String(uriTemplate)).match(uri) !== null;
  } catch {
    return false;
  }
}

export function listOf(view: ServerView, kind: ResourceList): JsonObject[] {
  const all = view.inventory?.[kind] ?? [];
  if (kind !== "prompts") return view.offers(READ_RESOURCE) ? [...all] : [];
  return all
    .filter(({ name }) => view.offers(promptName(name)))
    .map((prompt) => ({ ...prompt, name: shownPrompt(view, prompt.name) }));
}

/** `guess` also routes a URI that the server never listed, such as a link in one of its results. */
export function routeTo(view: ServerView, request: ResourceRequest, guess: boolean): ResourceRoute | undefined {
  const { resources = [], resourceTemplates = [], prompts = [] } = view.inventory ?? {};
  const to = (suffix: string, input: unknown): ResourceRoute | undefined =>
    view.offers(suffix) ? { action: actionName(view.name, suffix), input, guess } : undefined;
  const toPrompt = (shown: unknown, input: unknown): ResourceRoute | undefined => {
    const prompt = prompts.find(({ name }) => shownPrompt(view, name) === shown);
    return prompt && to(promptName(prompt.name), input);
  };
  const toResource = (suffix: string, uri: string, more?: JsonObject): ResourceRoute | undefined =>
    guess || resources.some((each) => each.uri === uri) || resourceTemplates.some((each) => fitsTemplate(each, uri))
      ? to(suffix, { uri, ...more })
      : undefined;
  if (request.method === "prompts/get") return toPrompt(request.name, { arguments: request.arguments });
  if (request.method !== "completion/complete")
    return toResource(request.method === "resources/read" ? READ_RESOURCE : SUBSCRIBE, request.uri);
  const { ref, argument, context } = request.params;
  const complete = { argument, context };
  return ref.type === "ref/prompt"
    ? toPrompt(ref.name, { complete })
    : toResource(READ_RESOURCE, String(ref.uri), { complete });
}
