/** What the lab knows. Text in these comes from pages, models and people: show it only as text. */
import type { Taint } from "../../kernel/labels.ts";

/** A finding as a post shows it. */
export interface Citation {
  readonly id: string;
  readonly text: string;
  readonly quote: string;
  readonly url: string;
  readonly title: string;
  readonly digest: string;
}

/** All that an approval makes public. It is frozen when the draft is proposed, so the preview cannot drift. */
export interface PublicPost {
  readonly title: string;
  readonly summary: string;
  readonly kind: string;
  /** Markdown, with `[^ID]` footnotes. */
  readonly body: string;
  /** In the order of first citation. */
  readonly evidence: readonly Citation[];
  readonly branches: readonly { readonly id: string; readonly title: string; readonly intent: string }[];
  readonly conversation: readonly { readonly author: string; readonly text: string }[];
  readonly earlierDrafts: readonly { readonly title: string; readonly at: string; readonly status: string }[];
  readonly models: readonly string[];
  readonly lastEvent: number;
}

/** The model behind an output, and the versions of the seams that shaped it. */
export interface Authorship {
  readonly model?: string;
  readonly seams?: Readonly<Record<string, number>>;
}

export interface Shapes {
  /** The one object `lab`. `status` is `live` or `paused` only as last set here: the kill switches decide. */
  state: { credential: string; override?: { usd: number; until?: number } | null };
  mission: { title: string; statement: string; url?: string; source?: string; taint: Taint; plannedThrough: number };
  /** The latest version of a page. Every version's text stays in `lab_pages`, by digest. */
  source: { url: string; title: string; author?: string; digest: string; labels: readonly string[] };
  /** Only the kind `finding` is evidence. */
  observation: Authorship & Partial<Citation> & { text: string; stance?: string; author?: string };
  evaluation: Authorship & { subject: string; text: string };
  /** Its `kind` is its routing: `research` or `code`. */
  branch: Authorship & {
    title: string;
    intent: string;
    thread: string;
    /** What the operator has said to do, whole and oldest first. */
    directions: readonly string[];
    claim?: string;
    parent?: string;
    forkEvent?: number;
    /** The findings that it took from its parent. */
    inherited?: readonly string[];
  };
  task: { directions: readonly string[]; run?: string; text?: string };
  artifact: Authorship & {
    title: string;
    content: string;
    version?: number;
    post?: PublicPost;
    /** What the checks said. It is never part of a post. */
    review?: readonly string[];
    evidence?: readonly string[];
    directions?: readonly string[];
    change?: { repository: string; base: string; commit: string };
    url?: string;
  };
  /** Its id is its inbox item's. */
  decision: {
    title: string;
    subject: string;
    rationale: string;
    evidence: readonly string[];
    notes: readonly { by: string; text: string }[];
    resolution?: string;
    resolvedBy?: string;
  };
  /** The version in force. Its `key` is the seam's name. */
  seam: { version: number; content: string | null };
  /** Its `key` is the slug. `changed` lists the citations that a recrawl no longer found. */
  post: { post: PublicPost; digest: string; decision: string; approvedBy: string; trace: string; changed: string[] };
  error: { text: string };
}

export type ObjectType = keyof Shapes;

/** The columns that objects are found by. Each is empty where it does not apply. */
export interface Place {
  mission: string;
  branch: string;
  kind: string;
  status: string;
  key: string;
}

export type LabObject<Type extends ObjectType = ObjectType> = Type extends ObjectType
  ? Readonly<Shapes[Type] & Place & { id: string; type: Type; seq: number; at: string }>
  : never;

export type Branch = LabObject<"branch">;
export type Mission = LabObject<"mission">;
export type Finding = LabObject<"observation"> & Citation;

export const OBJECT_TYPES = [
  "mission",
  "source",
  "observation",
  "branch",
  "task",
  "evaluation",
  "artifact",
  "decision",
  "post",
  "seam",
  "state",
  "error",
] as const satisfies readonly ObjectType[];

/** The branches that take up a slot. A decided one does not. */
export const OPEN_BRANCH = ["proposed", "active", "paused", "interpreting"] as const;
