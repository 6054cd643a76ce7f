import type { Actions } from "../../../kernel/action.ts";
import { resultOf } from "../../../kernel/gate/request.ts";
import { AS_ANONYMOUS } from "../../../kernel/identity/identity.ts";
import type { RouteContext, Routes } from "../../../kernel/routes.ts";
import { type Filter, listObjects, noSuch } from "../journal.ts";
import type { Lab } from "../lab.ts";
import { Copies } from "./copies.ts";
import type { Listing, Published } from "./posts.ts";

export const HEADERS = { "x-content-type-options": "nosniff", "content-security-policy": "frame-ancestors 'none'" };
const SLUG = /^[a-z0-9-]{1,100}$/;
const HTML = "text/html; charset=utf-8";

type Blog = typeof import("./blog.ts");

/** An address with nothing behind it is no call, and so no log entry. */
export function blogRoutes(lab: Lab, app: Routes): void {
  const { kernel } = lab;
  const copies = new Copies(kernel);
  const exists = async (filter: Filter): Promise<boolean> =>
    (await listObjects(kernel.store.db, "post", { ...filter, limit: 1 })).length > 0;
  /** Other visitors may wait for the same call, so it is not cancelled with this one's request. */
  const read = <Name extends keyof Actions>(action: Name, input: object) =>
    resultOf(kernel.gate, { as: AS_ANONYMOUS, action, input, via: "http" });

  async function post(slug: string): Promise<Published> {
    if (!SLUG.test(slug) || !(await exists({ key: slug }))) throw noSuch("post", "at this address");
    return read("get_post", { slug });
  }

  async function posts({ POSTS_A_PAGE: limit }: Blog, before?: number): Promise<Listing[]> {
    if (before && !(await exists({ after: before - 1, before: before + 1 }))) throw noSuch("page", "at this address");
    // Until something is published there is no blog, and so no word of the node's name.
    if (!lab.settings.open.includes("notebook") && !(await exists({}))) throw noSuch("post", "yet");
    return read("list_posts", { before, limit });
  }

  async function serve(c: RouteContext, address: string, type: string, make: (blog: Blog) => Promise<string>) {
    // Another replica may have halted the node.
    await kernel.committer.sync();
    const page = await copies.of(address, async () => make(await import("./blog.ts")));
    return c.body(page, 200, { ...HEADERS, "content-type": type });
  }

  app.get("/blog", (c) => {
    const before = Number(/^\d{1,15}$/.exec(c.req.query("before") ?? "")?.[0]) || undefined;
    return serve(c, `index ${before}`, HTML, async (blog) => {
      const found = await posts(blog, before);
      const older = found.length === blog.POSTS_A_PAGE ? `/blog?before=${found.at(-1)?.seq}` : undefined;
      return blog.indexPage(lab, found, older);
    });
  });
  app.get("/posts/:slug", (c) => {
    const slug = c.req.param("slug");
    return serve(c, `post ${slug}`, HTML, async (blog) => blog.postPage(lab, await post(slug)));
  });
  app.get("/posts/:slug/proof.json", (c) => {
    const slug = c.req.param("slug");
    return serve(c, `proof ${slug}`, "application/json", async (blog) => blog.proofFile(lab, await post(slug)));
  });
  app.get("/feed.xml", (c) =>
    serve(c, "feed", "application/rss+xml; charset=utf-8", async (blog) => blog.feedOf(lab, await posts(blog))),
  );
}
