import { unescape as percentDecode } from "node:querystring";
import type { Kernel } from "../../kernel/feature.ts";
import type { ResourceProvider } from "../../kernel/resources.ts";
import { jsonBody, type RouteContext, type Routes, resultFor } from "../../kernel/routes.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import type { Card, Page, Sources } from "../../services/sources/index.ts";
import { splitPath } from "../../services/sources/paths.ts";

const CARDS = 12;
const EXCERPT = 420;
const LISTED_RESOURCES = 500;
const SCHEME = "ambit://sources/";

/** ContextForge's REST routes. Its clients read a refusal from `error`, so problems carry that too. */
export function contextForgeRoutes(app: Routes, sources: Sources): void {
  const route = (method: "get" | "post", path: string, answer: (c: RouteContext) => Promise<unknown>): void => {
    app[method](path, async (c) => {
      const result = await answer(c).catch((error: unknown) => {
        if (!(error instanceof AmbitError)) throw error;
        throw new AmbitError(error.code, error.message, {
          status: error.status,
          details: { ...error.details, error: error.message },
        });
      });
      return c.json(result as object);
    });
  };
  const cardsOf = (c: RouteContext, documents: readonly { path: string }[]): object[] => {
    const wikis = sources.readable(c.get("caller")).flatMap(({ name, kind }) => (kind === "wiki" ? name : []));
    return documents.map((document) => {
      const isWiki = wikis.includes(splitPath(document.path)[0]);
      const [sourceType, confidence] = isWiki ? ["linked_wiki", "linked_context"] : ["canonical_report", "canonical"];
      return { id: `${sourceType}:${document.path}`, sourceType, confidence, ...document };
    });
  };
  const everyCard = async (c: RouteContext): Promise<object[]> => {
    const cards: Card[] = [];
    let after: string | undefined;
    do {
      const page = await resultFor(c, "list_sources", { after, limit: 5000 });
      cards.push(...page.documents);
      after = page.next;
    } while (after);
    return cardsOf(
      c,
      cards.map((card) => ({ ...card, mtimeMs: card.at && Date.parse(card.at) })),
    );
  };
  route("get", "/api/status", async (c) => {
    const { mounts, sources } = await resultFor(c, "context_status", {});
    return { service: "ambit", mounts, sources: sources.reduce((sum, { documents }) => sum + documents, 0) };
  });
  route("post", "/api/index/refresh", (c) => resultFor(c, "refresh_index", {}).then(() => everyCard(c)));
  route("get", "/api/sources", everyCard);
  route("get", "/api/sources/search", async (c) => {
    const { results } = await resultFor(c, "search_sources", { query: c.req.query("q") ?? "", limit: CARDS });
    return cardsOf(
      c,
      results.map(({ text, ...hit }) => ({
        ...hit,
        title: hit.heading,
        headings: [hit.heading],
        excerpt: clip(text, EXCERPT),
      })),
    );
  });
  route("post", "/api/context/bundle", async (c) => resultFor(c, "context_bundle", await jsonBody(c)));
  route("post", "/api/context/validate", async (c) => resultFor(c, "validate_context", await jsonBody(c)));
  route("get", "/api/issues", async (c) => ({ data: (await resultFor(c, "list_issues", {})).issues }));
}

const uriOf = (path: string): string => SCHEME + path.split("/").map(encodeURIComponent).join("/");

/** Documents as MCP resources. A list is not logged and labels no run, so it has only paths of unlabelled folders. */
export function sourceResources(kernel: Kernel, sources: Sources): ResourceProvider {
  return {
    async list(kind, caller) {
      const read = kernel.catalog.get("read_source");
      const readable = read && caller.isOffered(read) ? sources.readable(caller) : [];
      if (kind === "prompts" || readable.length === 0) return [];
      if (kind === "resourceTemplates")
        return [
          {
            uriTemplate: `${SCHEME}{+path}`,
            name: "document",
            description: "A document, by <source>/<path within it>.",
          },
        ];
      const folders = readable.filter(({ adapter, labels = [] }) => !adapter && labels.length === 0);
      const lists = await Promise.all(
        folders.map(({ name }) => sources.library.call("list", name, "", LISTED_RESOURCES)),
      );
      return lists.flatMap(({ documents }) =>
        documents.map(({ path }) => ({ uri: uriOf(path), name: path, mimeType: "text/plain" })),
      );
    },
    route(request) {
      if (request.method !== "resources/read" || !request.uri.startsWith(SCHEME)) return undefined;
      const { uri } = request;
      const [path = "", offset = "0"] = uri.slice(SCHEME.length).split("?offset=");
      return {
        action: "read_source",
        input: { path: percentDecode(path), offset: Number(offset) },
        present(result) {
          const { text, path, nextOffset } = result as Page;
          const more =
            nextOffset === undefined
              ? []
              : [{ uri, text: `The document goes on at ${uriOf(path)}?offset=${nextOffset}` }];
          return { contents: [{ uri, mimeType: "text/plain", text }, ...more] };
        },
      };
    },
  };
}
