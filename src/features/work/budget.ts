/** A workflow that has used up its own budget asks a person for more. */
import type { LimitName } from "../../kernel/budget.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { loadChain } from "../../kernel/identity/credentials.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import type { AmbitError } from "../../protocols/problem.ts";
import type { Workflow } from "./tables.ts";

export const BUDGET_DECISION = "budget";
export const budgetKey = (workflow: string): string => `budget:${workflow}`;

export async function askForBudget({ inbox }: Kernel, tx: Tx, workflow: Workflow, refusal: AmbitError): Promise<void> {
  const { id, goal, agent, credential } = workflow;
  const [rule, own] = [String(refusal.details.rule), `budget:credential:${credential}:`];
  const name = rule.slice(own.length) as LimitName;
  const limit = rule.startsWith(own) ? (await loadChain(tx.db, credential))[0]?.budget?.[name] : undefined;
  const budget = limit === undefined ? {} : { [name]: limit * 2 || 1 };
  const offer =
    limit === undefined
      ? `${refusal.message} Approve once that is done.`
      : `The workflow's budget ${name}: ${limit} is used up. Approve to raise it to ${budget[name]}.`;
  await inbox.raise(tx, {
    kind: BUDGET_DECISION,
    key: budgetKey(id),
    agent,
    action: "set_workflow_budget",
    input: { workflow: id, goal, budget },
    reasons: [{ rule, message: `${offer} Deny to end the workflow, keeping what is done.` }],
    data: { workflow: id, budget },
  });
}
