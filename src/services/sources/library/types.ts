import type { SourceDocument } from "../adapter.ts";

export interface FolderPlan {
  readonly name: string;
  /** A folder, or one file. */
  readonly root: string;
  readonly wiki: boolean;
  readonly index?: string;
  readonly exclude: readonly string[];
  /** Files and folders that belong to something else. */
  readonly taken: readonly string[];
  readonly maxBytes: number;
  /** Whether its text may go to the embeddings endpoint. */
  readonly embed: boolean;
}

export interface Endpoint {
  readonly url: string;
  readonly model: string;
  readonly apiKey?: string;
}

/** A folder by name, or documents that are handed over for one request. With `gone`, only what differs from the last time. */
export type Collection =
  string | { readonly name: string; readonly documents: readonly SourceDocument[]; readonly gone?: readonly string[] };

/** `page` is `[[Name]]`, `link` a Markdown link, `cite` a path in front matter, and `mention` one in backticks. */
export type Link = readonly [how: "page" | "link" | "cite" | "mention", target: string];

export interface Outline {
  readonly title: string;
  readonly digest: string;
  readonly length: number;
  readonly links: readonly Link[];
  /** The front matter's `facts`, each value as text. */
  readonly facts?: Readonly<Record<string, string>>;
  /** Why the facts or citations that it seems to declare could not be read. */
  readonly flaw?: string;
}

export interface Passage {
  readonly from: number;
  readonly to: number;
  readonly lines: readonly [number, number];
  readonly heading: string;
}

/** What ranking needs of a passage: its terms joined by spaces, and for each a character whose code is its count. */
export type TermCounts = readonly [terms: string, counts: string];

export interface Analysis {
  readonly outline: Outline;
  readonly passages: readonly Passage[];
  readonly terms: readonly TermCounts[];
}

export interface Card extends Pick<Outline, "title" | "digest" | "length" | "facts"> {
  readonly path: string;
  /** When its file last changed. */
  readonly at?: string;
}

export interface Problem {
  readonly path: string;
  readonly reason: string;
}

export interface Edge {
  readonly from: string;
  readonly to: string;
  /** The target is not there. */
  readonly broken?: true;
}
