/** Published posts and their proofs. */
import type { Kernel } from "../../../kernel/feature.ts";
import { proveInclusion } from "../../../protocols/merkle.ts";
import { type Filter, listObjects } from "../journal.ts";
import type { Shapes } from "../objects.ts";

export type Published = Shapes["post"] & { readonly slug: string; readonly seq: number; readonly at: string };

/** Redacted again, since a value may have become a secret after it was published. */
export async function latestPosts({ store, secrets }: Kernel, filter: Filter): Promise<Published[]> {
  const posts = (await listObjects(store.db, "post", filter)).map(
    ({ key: slug, seq, at, post, digest, decision, approvedBy, trace, changed }): Published => {
      return { slug, seq, at, post, digest, decision, approvedBy, trace, changed };
    },
  );
  return JSON.parse(secrets.redactJson(JSON.stringify(posts))) as Published[];
}

/** What the index and the feed show of a post. */
export function listingOf({ slug, seq, at, changed, post: { title, summary, kind, models } }: Published) {
  return { slug, seq, at, changed, title, summary, kind, models };
}

export type Listing = ReturnType<typeof listingOf>;

export async function findPost(kernel: Kernel, slug: string): Promise<Published | undefined> {
  return (await latestPosts(kernel, { key: slug, limit: 1 }))[0];
}

export interface Proof {
  readonly index: number;
  /** The log entry, which holds the digest of the post's canonical JSON. */
  readonly leaf: string;
  readonly proof: readonly string[];
  readonly checkpoint: string;
  readonly key: string;
}

async function prove({ log, checkpoints }: Kernel, trace: string): Promise<Proof> {
  const row = log.db.selectFrom("log").select(["idx", "body"]).where("call", "=", trace);
  const { idx: index, body: leaf } = await row.executeTakeFirstOrThrow();
  const { size, note, key } = await checkpoints.sign();
  return { index, leaf, proof: await proveInclusion(log.subtrees, index, size), checkpoint: note, key };
}

/** A proof stays true as the log grows, so each is made once. */
const proofs = new WeakMap<Kernel, Map<string, Proof>>();

export async function proofOf(kernel: Kernel, { trace }: Published): Promise<Proof> {
  const known = proofs.get(kernel) ?? new Map<string, Proof>();
  const proof = known.get(trace) ?? (await prove(kernel, trace));
  proofs.set(kernel, known.set(trace, proof));
  return proof;
}
