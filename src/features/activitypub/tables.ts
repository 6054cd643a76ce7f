import type { Migrations } from "../../platform/store/migrate.ts";
import type { Db } from "../../platform/store/store.ts";
import type { Publication } from "../../services/publications/index.ts";

declare module "../../platform/store/store.ts" {
  interface Tables {
    /** One row: the actor's RSA key as PKCS #8, encrypted under a key of the node. */
    activitypub_keys: { id: string; pem: string };
    /** `inbox` is the server's shared one where it has one. `follow` is the id of the activity. */
    activitypub_followers: { actor: string; inbox: string; follow: string; followed_at: number };
    activitypub_posts: { slug: string; post: string; published_at: number };
  }
}

export const activityPubMigrations: Migrations = {
  async "activitypub-1"({ table }) {
    await table("activitypub_keys", { id: "text", pem: "text" }, ["id"]);
    const follower = { actor: "text", inbox: "text", follow: "text", followed_at: "bigint" } as const;
    await table("activitypub_followers", follower, ["actor"]);
    await table("activitypub_posts", { slug: "text", post: "text", published_at: "bigint" }, ["slug"]);
  },
};

export async function countOf(db: Db, table: "activitypub_followers" | "activitypub_posts"): Promise<number> {
  const row = await db.selectFrom(table).select(db.fn.countAll().as("count")).executeTakeFirst();
  return Number(row?.count);
}

export async function findPost(db: Db, slug: string): Promise<Publication | undefined> {
  if (slug.includes("\0")) return undefined;
  const row = await db.selectFrom("activitypub_posts").select("post").where("slug", "=", slug).executeTakeFirst();
  return row && (JSON.parse(row.post) as Publication);
}

/** Newest first. */
export async function listPosts(db: Db, offset: number, limit: number): Promise<Publication[]> {
  const newest = db.selectFrom("activitypub_posts").select("post").orderBy("published_at", "desc").orderBy("slug");
  return (await newest.limit(limit).offset(offset).execute()).map(({ post }) => JSON.parse(post) as Publication);
}
