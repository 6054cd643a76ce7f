import { Argument, type Command, Option } from "commander";
import type { ResultOf } from "../../client/client.ts";
import type { Level } from "../../features/shared-graphs/model.ts";
import type { GroupRole, Profile } from "../../features/social/records.ts";
import { listing, repeated, table, wholeNumber } from "../output.ts";
import { inProject } from "../project.ts";

type Roles = { role?: string[] };

const withRoles = (command: Command): Command =>
  command.option("--role <role>", "a role that the other node holds here; may be repeated", repeated);
const describeConnection = ({ id, name, state }: ResultOf<"accept_connection">): string =>
  `The connection ${id} with ${name} is ${state}.`;

function connectionCommands(social: Command): void {
  social
    .command("connections")
    .description("list connections and requests")
    .action(
      inProject(async (project) =>
        project.print(await project.client().call("list_connections", {}), ({ connections }) =>
          listing(
            "ID NAME STATE PEER ROLES ADDRESS",
            connections.map((each) => [
              each.id,
              each.name,
              each.state,
              each.peer,
              each.grantedPermissions.join(),
              each.endpoint,
            ]),
            "There are none. Start with: ambit social invite",
          ),
        ),
      ),
    );
  withRoles(social.command("connect <who>"))
    .description("use an invite link, or ask the node with this address, WebID or DID")
    .option("--message <text>", "what to say with a request")
    .action(
      inProject(async (project, who: string, { role, message }: Roles & { message?: string }) => {
        const connection = who.includes("ambit-invite-")
          ? project.client().call("use_invite", { code: who, grantedPermissions: role })
          : project.client().call("request_connection", { toBrokerId: who, message, grantedPermissions: role });
        project.print(await connection, describeConnection);
      }),
    );
  withRoles(social.command("accept <id>"))
    .description("accept a request")
    .action(
      inProject(async (project, id: string, { role }: Roles) =>
        project.print(
          await project.client().call("accept_connection", { id, grantedPermissions: role }),
          describeConnection,
        ),
      ),
    );
  const endings = { reject: "decline a request", block: "cut a node off", remove: "end a connection, or lift a block" };
  for (const verb of ["reject", "block", "remove"] as const) {
    social
      .command(`${verb} <id>`)
      .description(endings[verb])
      .action(
        inProject(async (project, id: string) =>
          project.print(await project.client().call(`${verb}_connection`, { id }), describeConnection),
        ),
      );
  }
  withRoles(social.command("invite"))
    .description("print a link that connects whoever uses it")
    .option("--uses <count>", "how many nodes may use it; one by default", wholeNumber)
    .option("--hours <hours>", "how long it lasts; a week by default", wholeNumber)
    .action(
      inProject(async (project, { role, uses, hours }: Roles & { uses?: number; hours?: number }) => {
        const terms = { maxUses: uses, expiresInHours: hours, grantedPermissions: role };
        project.print(await project.client().call("create_invite", terms), ({ url }) => url);
      }),
    );
}

function peopleCommands(social: Command): void {
  social
    .command("profile")
    .description("show your profile, or change it")
    .option("--name <name>", "the name that others see")
    .option("--bio <text>", "a few words about you")
    .addOption(new Option("--visibility <who>", "who sees it").choices(["public", "connections", "close", "private"]))
    .action(
      inProject(async (project, { name, bio, visibility }: { name?: string } & Profile) => {
        const changed = (name ?? bio ?? visibility) !== undefined;
        const profile = changed
          ? project.client().call("set_profile", { displayName: name, bio, visibility })
          : project.client().call("get_profile", {});
        project.print(await profile, (shown) =>
          table(Object.entries(shown).map(([key, value]) => [key, String(value)])),
        );
      }),
    );
  social
    .command("find <query>")
    .description("find a node by DID or WebID, or search your peers' profiles")
    .action(
      inProject(async (project, query: string) => {
        const method = query.startsWith("did:") ? "did" : /^https?:/.test(query) ? "webid" : "search";
        project.print(await project.client().call("discover_people", { method, query }), ({ results }) =>
          listing(
            "NAME ADDRESS DID",
            results.map((each) => [each.displayName, each.endpoint, each.brokerId]),
            "Nobody was found.",
          ),
        );
      }),
    );
  social
    .command("groups [host]")
    .description("list this node's groups, or those of a connection")
    .option("--create <name>", "first make a group")
    .action(
      inProject(async (project, host: string | undefined, { create }: { create?: string }) => {
        if (create) await project.client().call("create_group", { name: create });
        project.print(await project.client().call("list_groups", { host }), ({ groups }) =>
          listing(
            "ID NAME MEMBERS ROLE",
            groups.map((each) => [each.id, each.name, each.memberCount, each.role]),
            "There are none.",
          ),
        );
      }),
    );
  social
    .command("member <group> <who> [role]")
    .description("give a connection a role in a group; none removes it")
    .option("--host <connection>", "the node that the group lives on")
    .action(
      inProject(
        async (
          project,
          groupId: string,
          brokerId: string,
          role: GroupRole | undefined,
          { host }: { host?: string },
        ) => {
          const member = await project.client().call("set_group_member", { groupId, brokerId, role, host });
          project.print(member, () => `${brokerId} has the role ${member.role}.`);
        },
      ),
    );
  social
    .command("notifications")
    .description("show the latest news")
    .action(
      inProject(async (project) =>
        project.print(await project.client().call("list_social_notifications", {}), ({ notifications }) =>
          listing(
            "TIME NEWS DETAIL",
            notifications.map((each) => [each.createdAt, each.title, each.body]),
            "There is none.",
          ),
        ),
      ),
    );
}

function graphCommands(graphs: Command): void {
  graphs
    .command("list", { isDefault: true })
    .description("list the graphs on this node")
    .action(
      inProject(async (project) =>
        project.print(await project.client().call("list_graphs", {}), ({ contexts }) =>
          listing(
            "ID NAME STATE MEMBERS",
            contexts.map(({ id, name, replica, accessList }) => [
              id,
              name,
              replica?.status ?? "home",
              accessList.map((each) => each.name).join(),
            ]),
            "There are none. Start with: ambit graphs create NAME",
          ),
        ),
      ),
    );
  graphs
    .command("create <name>")
    .description("make a graph, and print its id")
    .option("--manual", "keep concurrent values of a field for a person to choose")
    .action(
      inProject(async (project, name: string, { manual }: { manual?: boolean }) => {
        const conflictResolution = manual ? "manual" : "auto_merge";
        project.print(await project.client().call("create_graph", { name, conflictResolution }), ({ id }) => id);
      }),
    );
  graphs
    .command("share <id> <who>")
    .addArgument(new Argument("<level>").choices(["none", "read", "write", "admin", "owner"]))
    .description("set what an agent or a connected node may do")
    .action(
      inProject(async (project, id: string, brokerId: string, level: Level) =>
        project.print(
          await project.client().call("share_graph", { id, brokerId, level }),
          () => `${brokerId}: ${level}`,
        ),
      ),
    );
  graphs
    .command("join <id> [peer]")
    .description("keep a replica of a peer's graph, and sync it now")
    .action(
      inProject(async (project, id: string, peer: string | undefined) =>
        project.print(await project.client().call("join_graph", { id, peer }), () => "The replica is in sync."),
      ),
    );
  graphs
    .command("leave <id>")
    .description("stop syncing a replica; the copy stays, to be read")
    .action(
      inProject(async (project, id: string) =>
        project.print(await project.client().call("leave_graph", { id }), () => "The replica no longer syncs."),
      ),
    );
}

export function socialCommands(program: Command): void {
  const social = program.command("social").description("connect with other people's nodes");
  peopleCommands(social);
  connectionCommands(social);
  graphCommands(program.command("graphs").description("make and share graphs that are edited together"));
}
