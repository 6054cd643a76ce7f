import type { Command } from "commander";
import { alarmText } from "../../features/witness/alarm.ts";
import type { Sighting } from "../../features/witness/witness.ts";
import { table } from "../output.ts";
import { inProject } from "../project.ts";

const describe = ({ peer, size, seenAt, alarm }: Sighting): string =>
  alarm ? alarmText(peer, alarm) : `${peer}'s log was consistent at ${size} entries, ${seenAt}.`;

export function witnessCommands(program: Command): void {
  const witness = program.command("witness").description("check that peers have not rewritten their logs");
  witness
    .command("status")
    .description("show what was witnessed, both ways")
    .action(
      inProject(async (project) => {
        const status = await project.client().call("witness_status", {});
        const ours = table(
          status.cosignatures.map((each) => [
            `${each.peer} co-signed this log at ${each.size} entries, ${each.signedAt}.`,
          ]),
        );
        project.print(
          status,
          ({ witnessed }) => [...witnessed.map(describe), ours].join("\n").trim() || "Nothing has been witnessed yet.",
        );
        if (status.witnessed.some(({ alarm }) => alarm)) process.exitCode = 1;
      }),
    );
  witness
    .command("check <peer>")
    .description("check a peer's log now, and co-sign it")
    .action(
      inProject(async (project, peer: string) => {
        const sighting = await project.client().call("witness_peer", { peer });
        project.print(sighting, describe);
        if (sighting.alarm) process.exitCode = 1;
      }),
    );
  witness
    .command("accept <peer>")
    .description("accept a peer's new history, as after it has restored a backup")
    .action(
      inProject(async (project, peer: string) => {
        project.print(
          await project.client().call("accept_rewritten_log", { peer }),
          () => "The next check starts afresh.",
        );
      }),
    );
}
