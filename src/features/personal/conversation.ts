/** A conversation is a thread. What the assistant knows about one is kept apart, since a channel owns the thread's data. */
import type { Db } from "../../platform/store/store.ts";
import { Records } from "../../services/records/index.ts";
import type { ThreadMessage } from "../../services/threads/index.ts";

export const CONVERSATION = "conversation";
export const STATUSES = ["active", "paused", "ended", "archived"] as const;
/** The role of a routine's prompt. No caller can choose it. */
export const ROUTINE_ROLE = "routine";

export interface ConversationState {
  /** The assistant answers only while it is active. */
  readonly status: (typeof STATUSES)[number];
  readonly channelId?: string;
  readonly workflows: readonly string[];
  /** The `seq` of the latest message that wants an answer, and of the latest that has had one. */
  readonly asked: number;
  readonly answered: number;
  /** The answer under way has begun to use tools, so it must not be started again. */
  readonly acting?: boolean;
}

export interface MessageData {
  readonly attachments?: readonly unknown[];
  /** On a message from a channel: others will read the answer. */
  readonly inGroup?: boolean;
  /** On a reply: the model, the tools that it used, and the message that it answers. */
  readonly model?: string;
  readonly scripted?: boolean;
  readonly tools?: readonly string[];
  readonly answers?: number;
  /** On a notice that no reply could be made. */
  readonly code?: string;
}

export const states: Records<ConversationState> = new Records("conversation", "personal-conversation");

export const stateOf = async (db: Db, id: string): Promise<ConversationState> =>
  (await states.get(db, id)) ?? { status: "active", workflows: [], asked: 0, answered: 0 };

/** Only the owner can set the assistant to work. A channel posts a linked owner's message as that person. */
export const isPrompt = ({ role, authorKind }: ThreadMessage): boolean =>
  (role === "user" && authorKind === "person") || role === ROUTINE_ROLE;
