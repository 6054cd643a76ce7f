import type { Action } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { loadChain } from "../../kernel/identity/credentials.ts";
import { agentEntries, type Span } from "./history.ts";

export interface Suggestion {
  readonly agent: string;
  /** The calls that ran. */
  readonly calls: number;
  readonly role: { readonly allow: string[]; readonly ask: string[] };
  /** Granted today, and never used. */
  readonly unused: string[];
  /** Its roles today. Sources and policies that name one must name the new role to keep applying. */
  readonly replaces: string[];
}

/** For each configured agent, one role that names exactly the actions that it ran. What asks today still asks. */
export async function suggest(kernel: Kernel, span: Span): Promise<Suggestion[]> {
  if (span.agent !== undefined) kernel.identity.preview(span.agent);
  const agents = span.agent === undefined ? Object.keys(kernel.config.agents) : [span.agent];
  const used = new Map(agents.map((agent) => [agent, { calls: 0, actions: new Set<string>() }]));
  const ancestors = new Map<string, string[]>();
  for await (const page of agentEntries(kernel, { ...span, agent: undefined })) {
    for (const { credential = "", action, outcome } of page) {
      if (outcome === "denied" || outcome === "pending" || outcome === "started") continue;
      // A child is never wider than its parent, so an agent needs whatever those that it started did.
      if (!ancestors.has(credential)) ancestors.set(credential, await principalsOf(kernel, credential));
      for (const agent of ancestors.get(credential) ?? []) {
        const use = used.get(agent);
        if (!use) continue;
        use.calls++;
        use.actions.add(action);
      }
    }
  }
  return [...used].map(([agent, { calls, actions }]) =>
    suggestionFor(kernel, kernel.identity.preview(agent), calls, actions),
  );
}

async function principalsOf({ store }: Kernel, credential: string): Promise<string[]> {
  return [...new Set((await loadChain(store.db, credential)).flatMap(({ principal }) => principal?.name ?? []))];
}

function suggestionFor({ catalog }: Kernel, caller: Caller, calls: number, used: ReadonlySet<string>): Suggestion {
  const decisionOn = (action: Action | undefined): string | undefined => action && caller.grant(action).decision;
  const isHelper = (action: Action | undefined): boolean =>
    action?.offeredTo?.(caller) === true && decisionOn(action) !== "ask";
  const needed = [...used].filter((name) => !isHelper(catalog.get(name))).sort();
  const asks = (name: string): boolean => decisionOn(catalog.get(name)) === "ask";
  const idle = catalog
    .all()
    .filter((action) => !used.has(action.name) && !isHelper(action) && decisionOn(action) !== "deny");
  return {
    agent: caller.name,
    calls,
    role: { allow: needed.filter((name) => !asks(name)), ask: needed.filter(asks) },
    unused: idle.map(({ name }) => name).sort(),
    replaces: [...caller.roles],
  };
}
