import { type Command, InvalidArgumentError, Option } from "commander";
import { describeItem } from "../../kernel/inbox/describe.ts";
import { visibleLine } from "../../protocols/text.ts";
import { listing } from "../output.ts";
import { inProject, type Project } from "../project.ts";

type Pairs = readonly (readonly [argument: string, value: string])[];

function pair(text: string, earlier: Pairs = []): Pairs {
  const at = text.indexOf("=");
  if (at < 1) throw new InvalidArgumentError("Write it as ARGUMENT=VALUE.");
  return [...earlier, [text.slice(0, at), text.slice(at + 1)]];
}

async function inbox(project: Project): Promise<void> {
  project.print(await project.client().call("list_inbox"), (items) =>
    items.length === 0
      ? "Nothing waits for you."
      : `${items.map(describeItem).join("\n\n")}\n\nDecide with: ambit approve ID, or ambit deny ID --reason TEXT`,
  );
}

interface ApproveOptions {
  run?: boolean;
  always?: boolean;
  under?: Pairs;
  equals?: Pairs;
}

async function approve(
  project: Project,
  id: string,
  { run, always, under = [], equals = [] }: ApproveOptions,
): Promise<void> {
  const limits = [
    ...under.map(([argument, under]) => ({ argument, under })),
    ...equals.map(([argument, equals]) => ({ argument, equals })),
  ];
  const decided = await project
    .client()
    .call("approve", { id, scope: always ? "always" : run ? "run" : "once", limits });
  project.print(decided, ({ agent, action }) => visibleLine(`Approved ${action} for ${agent}.`));
}

async function deny(project: Project, id: string, { reason }: { reason?: string }): Promise<void> {
  project.print(await project.client().call("deny", { id, reason }), ({ agent, action }) =>
    visibleLine(`Denied ${action} for ${agent}.`),
  );
}

async function standing(project: Project, { revoke }: { revoke?: string }): Promise<void> {
  const client = project.client();
  if (revoke)
    return project.print(await client.call("revoke_standing_approval", { id: revoke }), () => `Revoked ${revoke}.`);
  const list = await client.call("list_standing_approvals");
  const rows = list.map(({ id, agent, run, action, rule, limits }) => [
    id,
    agent,
    run ? `run ${run}` : "always",
    action,
    rule,
    limits.map((limit) => JSON.stringify(limit)).join(" "),
  ]);
  project.print(list, () => listing("ID AGENT FOR ACTION RULE LIMITS", rows, "There are no standing approvals."));
}

export function inboxCommands(program: Command): void {
  program.command("inbox").description("list the decisions that wait for you").action(inProject(inbox));
  program
    .command("approve <id>")
    .description("approve an inbox item, by default once")
    .addOption(new Option("--run", "and this action for the rest of the run").conflicts("always"))
    .option("--always", "and this action for all of the agent's runs")
    .option("--under <argument=path>", "only where this argument is inside this path", pair)
    .option("--equals <argument=value>", "only where this argument has this value", pair)
    .action(inProject(approve));
  program
    .command("deny <id>")
    .description("deny an inbox item")
    .option("--reason <text>", "what to tell the agent")
    .action(inProject(deny));
  program
    .command("standing")
    .description("list standing approvals")
    .option("--revoke <id>", "withdraw one")
    .action(inProject(standing));
}
