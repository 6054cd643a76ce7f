import { type Command, Option } from "commander";
import type { PeerSummary } from "../../services/peers/index.ts";
import type { TrustLevel } from "../../services/peers/peer.ts";
import { listing, repeated, wholeNumber } from "../output.ts";
import { inProject } from "../project.ts";

interface TermOptions {
  readonly role?: string[];
  readonly trust?: TrustLevel;
  readonly days?: number;
  readonly url?: string;
}

const LEVELS: readonly TrustLevel[] = ["FullTrust", "LimitedTrust", "VerifyAlways"];

function withTerms(command: Command): Command {
  return command
    .option("--role <role>", "a role that the peer holds here; may be repeated", repeated)
    .addOption(new Option("--trust <level>", "how far its word is taken; VerifyAlways at first").choices(LEVELS))
    .option("--days <days>", "end the trust after this many days", wholeNumber)
    .option("--url <url>", "where this node reaches the peer; needed if that is a private address");
}

function termsOf({ role, trust, days, url }: TermOptions) {
  const expiresAt = days === undefined ? undefined : new Date(Date.now() + days * 86_400_000).toISOString();
  return { roles: role, trust, expiresAt, url };
}

function describePeers({ did, peers }: { did: string; peers: readonly PeerSummary[] }): string {
  const rows = peers.map((peer) => [
    peer.name,
    peer.status,
    peer.trust,
    peer.roles.join(","),
    peer.expiresAt,
    peer.url,
    peer.fingerprint,
  ]);
  const list = listing(
    "PEER STATUS TRUST ROLES EXPIRES URL FINGERPRINT",
    rows,
    "It has no peers. Start with: ambit peer invite NAME",
  );
  return `This node is ${did}\n${list}`;
}

const listPeers = inProject(async (project) => project.print(await project.client().call("list_peers"), describePeers));

export function peerCommands(program: Command): void {
  const peer = program.command("peer").description("pair with other nodes");
  withTerms(peer.command("invite <name>"))
    .description("make a single-use invitation for another node")
    .action(
      inProject(async (project, name: string, options: TermOptions) => {
        project.print(
          await project.client().call("invite_peer", { name, ...termsOf(options) }),
          ({ invitation, url }) =>
            `Within a day, the other operator runs this. Their node must be able to reach ${url}.\n\n` +
            `  ambit peer add NAME ${invitation}\n\nThen compare fingerprints with them: ambit peer list` +
            (options.url
              ? ""
              : `\nIf their node has a private address, also run: ambit federate trust ${name} --url URL`),
        );
      }),
    );
  withTerms(peer.command("add <name> <invitation...>"))
    .description("pair with the node that made an invitation")
    .action(
      inProject(async (project, name: string, pieces: string[], options: TermOptions) => {
        // Mail wraps long lines, and a shell then splits them.
        const invitation = pieces.join("");
        project.print(
          await project.client().call("add_peer", { name, invitation, ...termsOf(options) }),
          ({ url, fingerprint, roles }) =>
            `Paired with ${name} at ${url}. Its roles here: ${roles.join(", ") || "none"}.\nFingerprint: ${fingerprint}\n` +
            `The other operator must see the same in "ambit peer list". If not: ambit peer remove ${name}`,
        );
      }),
    );
  peer.command("list").description("show peers, their trust and fingerprints").action(listPeers);
  peer
    .command("refresh <name>")
    .description("fetch a peer's signed documents again")
    .action(
      inProject(async (project, name: string) => {
        project.print(await project.client().call("refresh_peer", { name }), () => `Refreshed ${name}.`);
      }),
    );
  peer
    .command("remove <name>")
    .description("forget a peer, and cancel what it is running here")
    .action(
      inProject(async (project, name: string) => {
        project.print(await project.client().call("remove_peer", { name }), () => `Removed ${name}.`);
      }),
    );

  const federate = program.command("federate").description("show and change trust in other nodes");
  federate.command("status").description("show this node's DID and each peer's trust").action(listPeers);
  withTerms(federate.command("trust <peer>"))
    .description("trust a node by its did:key, or change or renew a peer's terms")
    .option("--name <name>", "what to call a new peer")
    .action(
      inProject(async (project, partnerBrokerDID: string, options: TermOptions & { name?: string }) => {
        const { trust: trustLevel, ...terms } = termsOf(options);
        project.print(
          await project
            .client()
            .call("establish_trust", { partnerBrokerDID, name: options.name, trustLevel, ...terms }),
          ({ name, trust, roles }) => `${name} has ${trust}, and the roles: ${roles.join(", ") || "none"}.`,
        );
      }),
    );
  federate
    .command("revoke <peer>")
    .description("end trust in a peer, and cancel what it is running here")
    .requiredOption("--reason <text>", "for the record")
    .option("--notify", "tell the peer")
    .action(
      inProject(async (project, partnerBrokerDID: string, { reason, notify }: { reason: string; notify?: true }) => {
        project.print(
          await project.client().call("revoke_trust", { partnerBrokerDID, reason, notifyPartner: notify }),
          ({ name, notified }) => `Trust in ${name} is revoked.${notify && !notified ? " It could not be told." : ""}`,
        );
      }),
    );
}
