import type { Command } from "commander";
import type { ResultOf } from "../../client/client.ts";
import { table } from "../output.ts";
import { inProject } from "../project.ts";

type View = ResultOf<"session_open">;

const turnOf = ({ route, problem }: View): string =>
  route.target
    ? `${route.target} (${route.intent})`
    : route.intent === "none"
      ? ""
      : `you${problem ? ` (${problem.code})` : ""}`;

const describe = (session: View): string =>
  `Session ${session.id} is ${session.status}.${turnOf(session) && ` Next: ${turnOf(session)}`}`;

function describeFully(session: ResultOf<"session_read">): string {
  const cards = session.cards.map(
    ({ seq, authorAgent, role, status, summary, nextAction, decisionRequest, blockers }) => ({
      seq,
      lines: [
        `${authorAgent} (${role}), ${status}: ${summary}`,
        nextAction && `Next: ${nextAction}`,
        decisionRequest,
        ...(blockers ?? []),
      ],
    }),
  );
  const rulings = session.decisions.map(({ seq, decision }) => ({ seq, lines: [`Ruling: ${decision}`] }));
  const story = [...cards, ...rulings]
    .sort((a, b) => a.seq - b.seq)
    .map(({ lines }) => lines.filter(Boolean).join("\n").replaceAll("\n", "\n  "));
  const branch = session.branch && `Its work is on the branch ${session.branch}.`;
  return [session.goal, ...story, describe(session), session.problem?.message, branch].filter(Boolean).join("\n\n");
}

export function sessionCommands(program: Command): void {
  const session = program.command("session").description("hand work back and forth between a lead and a worker");
  session
    .command("open <goal>")
    .description("start a session")
    .requiredOption("--lead <agent>", "who plans and reviews")
    .requiredOption("--worker <agent>", "who carries out")
    .action(
      inProject(async (project, goal: string, { lead, worker }: { lead: string; worker: string }) => {
        const title = goal.trim().split("\n")[0]?.slice(0, 100) ?? "";
        project.print(
          await project.client().call("session_open", { title, goal, leadAgent: lead, workerAgent: worker }),
          describe,
        );
      }),
    );
  session
    .command("list")
    .description("list sessions, and whose turn it is")
    .action(
      inProject(async (project) => {
        const { sessions } = await project.client().call("session_list", {});
        project.print(
          sessions,
          (all) => table(all.map((each) => [each.id, each.status, turnOf(each), each.title])) || "No sessions.",
        );
      }),
    );
  session
    .command("show <id>")
    .description("show a session's cards and rulings")
    .action(
      inProject(async (project, sessionId: string) => {
        project.print(await project.client().call("session_read", { sessionId }), describeFully);
      }),
    );
  session
    .command("decide <id> <ruling>")
    .description("give a ruling")
    .option("--next <owner>", "lead, worker, or user to launch nobody")
    .action(
      inProject(async (project, sessionId: string, decision: string, { next }: { next?: string }) => {
        project.print(
          await project.client().call("session_decide", { sessionId, decision, nextOwner: next }),
          describe,
        );
      }),
    );
  session
    .command("kill <id>")
    .description("end a session's run")
    .action(
      inProject(async (project, target: string) => {
        const result = await project.client().call("session_kill", { scope: "session", target });
        project.print(result, ({ killed }) => (killed.length > 0 ? "Its run is ended." : "It has no run."));
      }),
    );
}
