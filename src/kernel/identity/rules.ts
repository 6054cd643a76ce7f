import type { Action } from "../action.ts";
import type { Role } from "../config/core.ts";
import { type AgentType, typeAllows } from "./agent-types.ts";

export interface Rule {
  readonly decision: "allow" | "ask" | "deny";
  /** Names what decided, such as `role:staff:ask:files__write_*`. */
  readonly rule: string;
}

/** `*` stands for any text. Nothing else is special. */
export function matchesGlob(pattern: string, text: string): boolean {
  const [first = "", ...parts] = pattern.split("*");
  const last = parts.pop();
  if (last === undefined) return pattern === text;
  let at = first.length;
  for (const part of parts) {
    const found = text.indexOf(part, at);
    if (found === -1) return false;
    at = found + part.length;
  }
  return text.startsWith(first) && text.endsWith(last) && at <= text.length - last.length;
}

/** A pattern matches an action's name; `@name` matches its group. */
export function matchesAction(pattern: string, action: Pick<Action, "name" | "group">): boolean {
  return pattern.startsWith("@") ? matchesGlob(pattern.slice(1), action.group) : matchesGlob(pattern, action.name);
}

/** One principal's standing. A caller has one for each principal in its credential's ancestry. */
export interface Authority {
  readonly type: AgentType;
  /** With their ancestors. */
  readonly roles: ReadonlySet<string>;
}

/** The type bounds; then deny beats ask, and ask beats allow. `helper` is whether the action needs no grant here. */
export function ruleFor(
  action: Action,
  authority: Authority,
  roles: Readonly<Record<string, Role>>,
  helper: boolean,
): Rule {
  if (action.humanOnly) return { decision: "deny", rule: "human-only" };
  if (!typeAllows(authority.type, action)) return { decision: "deny", rule: `type:${authority.type.name}` };
  const skips = (pattern: string): boolean =>
    pattern !== action.name && [...authority.roles].some((role) => roles[role]?.exempt.includes(action.name));
  for (const decision of ["deny", "ask", "allow"] as const) {
    for (const role of authority.roles) {
      const pattern = roles[role]?.[decision].find(
        (candidate) => matchesAction(candidate, action) && !(decision === "ask" && skips(candidate)),
      );
      if (pattern) return { decision, rule: `role:${role}:${decision}:${pattern}` };
    }
  }
  return helper ? { decision: "allow", rule: "helper" } : { decision: "deny", rule: "no-grant" };
}
