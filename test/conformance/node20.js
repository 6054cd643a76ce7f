// The suite imports fs.globSync, which Node 20 lacks, for a command that these tests do not use.
import { register } from "node:module";

const hooks = `export async function load(url, context, next) {
  const loaded = await next(url, context);
  if (!url.endsWith("/conformance/dist/index.js")) return loaded;
  return { ...loaded, source: String(loaded.source).replace(/,globSync as \\w+/, "") };
}`;
register(`data:text/javascript,${encodeURIComponent(hooks)}`);
