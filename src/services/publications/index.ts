/** Carries word of a published post from the feature that publishes it to those that pass it on. */
import type { Feature } from "../../kernel/feature.ts";
import type { Tx } from "../../kernel/log/committer.ts";

/** A post that a person has approved for the public. Its title and summary are plain text, not markup. */
export interface Publication {
  readonly title: string;
  /** Unique on this node, and never changed. */
  readonly slug: string;
  /** Absolute. */
  readonly url: string;
  readonly summary: string;
  /** ISO 8601. */
  readonly publishedAt: string;
}

/** Runs once a post, inside the step that publishes it: database work only. If it throws, nothing is published. */
export type Subscriber = (tx: Tx, publication: Publication) => unknown;

export interface Publications {
  /** Call it in a feature's `create`. */
  subscribe(subscriber: Subscriber): void;
  announce(tx: Tx, publication: Publication): Promise<void>;
}

export const publications: Feature<Publications> = {
  name: "publications",
  create() {
    const subscribers: Subscriber[] = [];
    return {
      api: {
        subscribe: (subscriber) => void subscribers.push(subscriber),
        async announce(tx, publication) {
          for (const subscriber of subscribers) await subscriber(tx, publication);
        },
      },
    };
  },
};
