import type { Action } from "../../kernel/action.ts";
import type { Check, Verdict } from "../../kernel/gate/checks.ts";
import { INFERENCE } from "../../kernel/identity/agent-types.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { matchesAction } from "../../kernel/identity/rules.ts";
import { folded } from "../../services/sources/folding.ts";
import type { Card, Sources } from "../../services/sources/index.ts";
import { gatesFor, gatesOf, type ReadingGate } from "./settings.ts";

export interface Requirement {
  /** For a wiki concept that no page has, `[[the concept]]`. */
  readonly path: string;
  /** `unavailable` is a document that is gone, cannot be read, or is not for this caller: it cannot tell which. */
  readonly state: "read" | "unread" | "partly_read" | "changed" | "unavailable";
  readonly card?: Card;
  readonly isWiki: boolean;
  /** Where to go on reading. */
  readonly offset: number;
}

/** What a gate requires, among the folders that can be seen. The node and `ambit check` both use this. */
export async function requiredDocuments(
  { required, wikiConcepts }: ReadingGate,
  wikiPages: () => Promise<readonly Card[]>,
  describe: (paths: readonly string[]) => Promise<readonly Card[]>,
): Promise<{ path: string; card?: Card; isWiki: boolean }[]> {
  const pages = wikiConcepts.length > 0 ? await wikiPages() : [];
  const concepts = wikiConcepts.flatMap((concept) => {
    const matching = pages.filter(({ title }) => folded(title).includes(folded(concept).trim()));
    return matching.length > 0 ? matching.map(({ path }) => path) : `[[${concept}]]`;
  });
  const paths = [...new Set([...required, ...concepts])];
  const cards = new Map((await describe(paths)).map((card) => [card.path, card]));
  return paths.map((path) => ({ path, card: cards.get(path), isWiki: !required.includes(path) }));
}

/** Compares what a gate requires, as it is on the disk now, with what the run was really served. */
export async function requirementsOf(sources: Sources, caller: Caller, gate: ReadingGate): Promise<Requirement[]> {
  const wikiPages = async (): Promise<Card[]> => {
    const wikis = sources.readable(caller).filter(({ kind }) => kind === "wiki");
    const lists = await Promise.all(wikis.map(({ name }) => sources.library.call("list", name, "", Infinity)));
    return lists.flatMap(({ documents }) => documents);
  };
  const documents = await requiredDocuments(gate, wikiPages, (paths) =>
    sources.library.call("describe", sources.folders(caller), paths),
  );
  return Promise.all(
    documents.map(async (each): Promise<Requirement> => {
      if (!each.card) return { ...each, state: "unavailable", offset: 0 };
      // No gate binds a person, and their reads leave no receipts.
      if (caller.kind === "person") return { ...each, state: "read", offset: 0 };
      const receipt = await sources.receipt(caller.run, each.path);
      if (receipt?.digest !== each.card.digest) return { ...each, state: receipt ? "changed" : "unread", offset: 0 };
      return {
        ...each,
        state: receipt.unreadFrom === undefined ? "read" : "partly_read",
        offset: receipt.unreadFrom ?? 0,
      };
    }),
  );
}

export const unmet = (requirements: readonly Requirement[]): Requirement[] =>
  requirements.filter(({ state }) => state !== "read");

export function wayForward(taskType: string, missing: readonly Requirement[]): string {
  const list = missing.map(({ path, state }) => `${path} (${state.replace("_", " ")})`).join(", ");
  const stuck = missing.some(({ state }) => state === "unavailable") ? " Tell the operator what is unavailable." : "";
  return `Required reading for ${taskType} is not done: ${list}. Call context_bundle with {"taskType":${JSON.stringify(taskType)}}, then try again.${stuck}`;
}

/** A wide pattern such as `*` must leave an agent the means to do its reading. */
function holdsBack({ before }: ReadingGate, action: Action): boolean {
  if (action.group === "sources" || action.group === "context" || action.group === "helpers") return false;
  const plumbing = action.actionType === INFERENCE || action.unlisted === true;
  return before.some((pattern) => !(plumbing && /^@?\*$/.test(pattern)) && matchesAction(pattern, action));
}

export function requiredReading(sources: Sources): Check {
  return {
    name: "required-reading",
    appliesTo: (action, config) => gatesOf(config).some((gate) => holdsBack(gate, action)),
    async decide({ caller, action }) {
      const verdicts: Verdict[] = [];
      for (const gate of gatesFor(caller).filter((each) => holdsBack(each, action))) {
        const { taskType } = gate;
        const missing = unmet(await requirementsOf(sources, caller, gate));
        if (missing.length === 0) continue;
        const details = { taskType, missingSources: missing.map(({ path }) => path) };
        verdicts.push({
          decision: "deny",
          rule: `gate:${taskType}`,
          code: "blocked_missing_sources",
          message: wayForward(taskType, missing),
          details,
        });
      }
      return verdicts;
    },
  };
}
