/** The node's addresses in the fediverse, and the activities that it sends. */
import { randomUUID } from "node:crypto";
import { html } from "hono/html";
import type { JsonObject } from "../../protocols/json.ts";
import type { Publication } from "../../services/publications/index.ts";

/** The actor's id holds no username, so the handle can change without losing followers. */
export const ACTOR_ID = "node";
export const ACTORS = "/ap/actors";
export const ACTOR = `${ACTORS}/${ACTOR_ID}`;
export const INBOX = `${ACTOR}/inbox`;
export const POSTS = "/ap/posts";
export const ACTIVITY_JSON = "application/activity+json";
const STREAMS = "https://www.w3.org/ns/activitystreams";

export const paragraph = (text: string): string => (text ? String(html`<p>${text}</p>`) : "");
export const noteId = (base: string, slug: string): string => `${base}${POSTS}/${encodeURIComponent(slug)}`;

/** It has no `tag`, so no text in it can mention anyone. */
export function noteOf(base: string, { title, summary, slug, url, publishedAt }: Publication): JsonObject {
  return {
    "@context": STREAMS,
    id: noteId(base, slug),
    type: "Note",
    attributedTo: base + ACTOR,
    to: [`${STREAMS}#Public`],
    cc: [`${base}${ACTOR}/followers`],
    published: publishedAt,
    url,
    content: `${paragraph(title)}${paragraph(summary)}${html`<p><a href="${url}">${url}</a></p>`}`,
  };
}

export function activityOf(base: string, type: string, fields: JsonObject): JsonObject {
  return { "@context": STREAMS, id: `${base}${ACTOR}#${randomUUID()}`, ...fields, type, actor: base + ACTOR };
}

export function createOf(base: string, post: Publication): JsonObject {
  const { "@context": _, ...object } = noteOf(base, post);
  const { to, cc, published } = object;
  return activityOf(base, "Create", { id: `${object.id}/activity`, to, cc, published, object });
}
