import { Argument, type Command } from "commander";
import { listing, repeated, wholeNumber } from "../output.ts";
import { inProject, type Project } from "../project.ts";
import type { AddOptions } from "../setup/channel.ts";

async function list(project: Project): Promise<void> {
  project.print(await project.client().call("list_channels"), (channels) => {
    const rows = channels.map(({ id, type, status, links, waiting, detail, problem }) => [
      ...[id, type, status, links.map(({ account }) => account).join(","), waiting],
      [detail, problem?.message].filter(Boolean).join("; "),
    ]);
    return listing(
      "NAME TYPE STATUS LINKED WAITING DETAIL",
      rows,
      "There are no channels. Add one: ambit channel add TYPE",
    );
  });
}

export function channelCommands(program: Command): void {
  const setup = (): Promise<typeof import("../setup/channel.ts")> => import("../setup/channel.ts");
  const wait = [
    "--wait <seconds>",
    "how long to wait for the code (default: 600 on a terminal, else 0)",
    wholeNumber,
  ] as const;
  const channel = program.command("channel").description("talk to the node, and approve, from chat or email");
  channel
    .command("add")
    .description("set up a channel, link your account and send a test message")
    .addArgument(
      new Argument("<type>").choices(["slack", "discord", "matrix", "email", "webhook", "activitypub", "didcomm"]),
    )
    .argument("[name]", "its name (default: the type); for didcomm, the peer's")
    .option("--set <key=value>", "answer a question; a secret can come from the environment instead", repeated)
    .option("--yes", "apply the change without asking")
    .option(...wait)
    .action(
      inProject(async (project, type: string, name: string | undefined, options: AddOptions) =>
        (await setup()).addChannel(project, type, name ?? type, options),
      ),
    );
  channel.command("list").description("show each channel's state").action(inProject(list));
  channel
    .command("link <name>")
    .description("link your account with a one-time code")
    .option(...wait)
    .action(
      inProject(async (project, name: string, { wait }: AddOptions) => (await setup()).link(project, name, wait)),
    );
  channel
    .command("unlink <name> <account>")
    .description("make a linked account a stranger again")
    .action(
      inProject(async (project, channel: string, account: string) =>
        project.print(
          await project.client().call("unlink_channel", { channel, account }),
          () => `Unlinked ${account}.`,
        ),
      ),
    );
  channel
    .command("test <name>")
    .description("send a test message")
    .action(inProject(async (project, name: string) => (await setup()).sendTest(project, name)));
}
