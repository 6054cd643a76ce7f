/** Whose turn it is in a session. A pure function of stored state. */

export const ROLES = ["lead", "worker"] as const;
export const STATUSES = ["active", "blocked", "needs_decision", "done", "archived"] as const;
export const CARD_STATUSES = ["in_progress", "blocked", "needs_decision", "done"] as const;
/** As a ruling's `nextOwner`: nobody is launched until a person says more. */
export const USER = "user";

export type AgentRole = (typeof ROLES)[number];
/** The coordinator is a person, never an agent. */
export type Role = AgentRole | "coordinator";
export type Status = (typeof STATUSES)[number];

/** What routing knows of the newest card or ruling. None of it is free text, so it carries no labels. */
export type Latest = { readonly seq: number } & (
  | {
      readonly kind: "card";
      readonly role: Role;
      readonly status: (typeof CARD_STATUSES)[number];
      readonly hasNext: boolean;
    }
  | { readonly kind: "ruling"; readonly nextOwner: AgentRole | typeof USER; readonly review?: boolean }
);

export interface Routable {
  readonly status: Status;
  readonly leadAgent: string;
  readonly workerAgent: string;
  /** Claimed roles, by agent. Each role has one claim at most, which overrides the default. */
  readonly participants: Readonly<Record<string, AgentRole>>;
  readonly latest?: Latest;
  /** Why the node itself has stopped the session. */
  readonly problem?: { readonly code: string; readonly message: string };
}

export interface Route {
  readonly intent: "none" | "block" | "decision" | "execute" | "review";
  readonly role?: AgentRole;
  /** The agent to launch. */
  readonly target?: string;
  /** The same for the same state, so one state launches one run. */
  readonly lockKey: string;
}

export function agentFor(session: Routable, role: AgentRole): string {
  const [claimant] = Object.entries(session.participants).find(([, claimed]) => claimed === role) ?? [];
  return claimant ?? (role === "lead" ? session.leadAgent : session.workerAgent);
}

function turnOf({ status, latest, problem }: Routable): [Route["intent"], AgentRole?] {
  // Only the lead or a person makes a session done, so it has had its review.
  if (status === "archived" || status === "done") return ["none"];
  if (status === "blocked") return ["block"];
  if (status === "needs_decision" || problem) return ["decision"];
  if (!latest) return ["execute", "lead"];
  if (latest.kind === "ruling")
    return latest.nextOwner === USER ? ["none"] : [latest.review ? "review" : "execute", latest.nextOwner];
  if (latest.role === "worker") return latest.status === "done" ? ["review", "lead"] : ["execute", "worker"];
  return ["execute", latest.role === "lead" && latest.hasNext ? "worker" : "lead"];
}

export function route(session: Routable): Route {
  const [intent, role] = turnOf(session);
  const target = role && agentFor(session, role);
  return { intent, role, target, lockKey: [session.latest?.seq ?? 0, intent, target ?? ""].join(":") };
}

/** A worker's `done` asks for a review, and leaves the session active. */
export function statusAfter({ role, status }: { role: Role; status: (typeof CARD_STATUSES)[number] }): Status {
  return status === "in_progress" || (status === "done" && role === "worker") ? "active" : status;
}
