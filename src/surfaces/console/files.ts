import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { getMimeType } from "hono/utils/mime";
import { packageFile } from "../../platform/package.ts";
import { AmbitError } from "../../protocols/problem.ts";

const HEADERS = {
  "content-security-policy": [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
  ].join("; "),
  "x-frame-options": "DENY",
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
  "cross-origin-resource-policy": "same-origin",
};

/** Built files have a digest in their names, so they can be cached for good. */
export async function assetResponse(name: string): Promise<Response> {
  const file = `assets/${name}`;
  if (!/^\w[\w.-]{0,200}$/.test(name) || !existsSync(packageFile(`dist/console/${file}`)))
    throw new AmbitError("not_found", "The console has no such file.");
  return fileResponse(file, "max-age=31536000, immutable");
}

export const pageResponse = (): Promise<Response> => fileResponse("index.html", "no-store");

async function fileResponse(file: string, caching: string): Promise<Response> {
  const headers = { ...HEADERS, "content-type": getMimeType(file) ?? "text/plain", "cache-control": caching };
  return new Response(await readFile(packageFile(`dist/console/${file}`), "utf8"), { headers });
}
