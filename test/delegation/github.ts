import { hash } from "node:crypto";
import { json } from "node:stream/consumers";
import { serveHttp } from "../support/http.ts";

/** A stand-in for GitHub's contents and blobs APIs on the repository `acme/hub`. `files` is by path. */
export async function serveGithub() {
  const [files, blobs] = [new Map(), new Map()];
  const shaOf = (path) => {
    const sha = hash("sha1", files.get(path));
    blobs.set(sha, files.get(path));
    return sha;
  };
  const hub = { files, beforeWrite() {} };
  async function answer(request) {
    if (request.headers.authorization !== "token made-up-token") return [401, { message: "Bad credentials" }];
    const [, api, path] =
      /^\/repos\/acme\/hub\/(contents|git\/blobs)\/(.+)$/.exec(decodeURIComponent(request.url)) ?? [];
    if (request.method === "PUT") {
      const { content, sha } = await json(request);
      hub.beforeWrite(path);
      if (files.has(path) && sha !== shaOf(path)) return [sha ? 409 : 422, { message: "sha does not match" }];
      files.set(path, Buffer.from(content, "base64").toString());
      return [200, {}];
    }
    if (api === "git/blobs")
      return [200, { encoding: "base64", content: btoa(blobs.get(path)).replace(/.{60}/g, "$&\n") }];
    if (files.has(path)) return [200, { type: "file", sha: shaOf(path), encoding: "none", content: "" }];
    const below = [...files.keys()].filter((each) => each.startsWith(`${path}/`));
    if (below.length === 0) return [404, { message: "Not Found" }];
    return [200, below.map((each) => ({ type: "file", name: each.slice(path.length + 1), sha: shaOf(each) }))];
  }
  const { url } = await serveHttp(async (request, response) => {
    const [status, body] = await answer(request);
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  return Object.assign(hub, { settings: { repo: "acme/hub", token: "made-up-token", apiUrl: url } });
}
