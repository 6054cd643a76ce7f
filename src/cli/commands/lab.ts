import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Command, InvalidArgumentError } from "commander";
import { visibleLine } from "../../protocols/text.ts";
import { say, table, wholeNumber } from "../output.ts";
import { inProject, type Project } from "../project.ts";

const POLL_MS = 250;

const dollars = (amount: number): string => `$${amount.toFixed(2)}`;

function amount(text: string): number {
  if (!/^\$?\d+(\.\d+)?$/.test(text)) throw new InvalidArgumentError("Give an amount in dollars, such as 2.50.");
  return Number(text.replace("$", ""));
}

/** Prints each new entry of the feed, until the lab has nothing left that it can do by itself. */
async function wait(project: Project, { quiet }: { quiet?: boolean }): Promise<void> {
  const client = project.client();
  let after = (await client.call("get_status", {})).events;
  for (;;) {
    const { working, state } = await client.call("get_status", {});
    const { entries, next } = await client.call("get_feed", { after, limit: 500 });
    after = entries.at(-1)?.seq ?? after;
    if (!project.json && !quiet && entries.length > 0) say(table(entries.map(({ seq, summary }) => [seq, summary])));
    if (next !== undefined) continue;
    if (working.length === 0 || state !== "live") break;
    await sleep(POLL_MS);
  }
  const [latest] = (await client.call("get_feed", { limit: 1 })).entries;
  const pending = await client.call("get_pending_decisions", {});
  if (quiet) return project.print(pending, () => pending.map(({ id }) => id).join("\n"));
  project.print(pending, () =>
    pending.length === 0
      ? `Nothing waits for you. Last: ${visibleLine(latest?.summary ?? "the lab has no mission.")}`
      : `${table(pending.map(({ id, title }) => [id, `Asks to ${title}`]))}\nRead them with: ambit inbox`,
  );
}

function steeringCommands(lab: Command): void {
  lab
    .command("start <target>")
    .description("crawl a site, or a source of this node, and investigate its claims")
    .requiredOption("--mission <text>", "what to find out")
    .action(
      inProject(async (project, target: string, { mission }: { mission: string }) => {
        const where = /[/.]/.test(target) ? { url: target } : { source: target };
        const started = await project.client().call("start_lab_mission", { ...where, mission });
        project.print(started, ({ id }) => `Mission ${id} has begun. Follow it with: ambit lab wait`);
      }),
    );
  lab
    .command("ask <mission> <question>")
    .description("add a line of inquiry of your own")
    .action(
      inProject(async (project, mission: string, question: string) => {
        const branch = await project.client().call("open_lab_branch", { mission, question });
        project.print(branch, ({ id }) => `Start it with: ambit lab say ${id} /activate`);
      }),
    );
  lab
    .command("say <branch> <message...>")
    .description("talk in a branch, or steer it with a /command")
    .action(
      inProject(async (project, branch_id: string, words: string[]) => {
        const sent = await project.client().call("send_chat", { branch_id, message: words.join(" ") });
        project.print(
          sent,
          ({ confirmation }) => confirmation ?? `Stored. Read the reply with: ambit lab show ${branch_id}`,
        );
      }),
    );
  for (const [verb, to, description] of [
    ["recrawl", "recrawl", "crawl again, and flag posts whose evidence has changed"],
    ["end", "completed", "stop crawling and planning for a mission"],
  ] as const) {
    lab
      .command(`${verb} <mission>`)
      .description(description)
      .action(
        inProject(async (project, id: string) => {
          project.print(await project.client().call("set_lab_mission", { id, to }), () =>
            to === "recrawl" ? "Queued." : "Ended.",
          );
        }),
      );
  }
  for (const verb of ["pause", "resume"] as const) {
    lab
      .command(verb)
      .description(verb === "pause" ? "hold all work; chat is still answered" : "let work carry on")
      .action(
        inProject(async (project) => {
          project.print(
            await project.client().call(`${verb}_lab`, {}),
            ({ paused }) => `The lab is ${paused ? "paused" : "live"}.`,
          );
        }),
      );
  }
  lab
    .command("budget")
    .description("set the daily cap")
    .argument("<usd>", "dollars, up to 100", amount)
    .option("--today", "only until the end of the UTC day")
    .action(
      inProject(async (project, amount_usd: number, { today }: { today?: boolean }) => {
        const spend = await project.client().call("set_budget", { amount_usd, today_only: today });
        project.print(spend, ({ usd, usdCap }) => `${dollars(usd)}/${dollars(usdCap)}`);
      }),
    );
  lab
    .command("propose <seam> <text>")
    .description("put a new prompt, charter or setting in the inbox")
    .action(
      inProject(async (project, name: string, text: string) => {
        const decision = await project.client().call("propose_lab_seam", { name, text });
        project.print(decision, ({ id, type }) =>
          type === "decision"
            ? `It waits in the inbox: ambit approve ${id}`
            : "It comes to the inbox if its trial in the sandbox ends well. The feed says if not.",
        );
      }),
    );
  lab
    .command("revert <seam>")
    .description("go back to an approved version")
    .argument("<version>", "0 is the default", wholeNumber)
    .action(
      inProject(async (project, name: string, version: number) => {
        project.print(
          await project.client().call("revert_lab_seam", { name, version }),
          () => `${name} is at version ${version}.`,
        );
      }),
    );
  lab
    .command("rebuild")
    .description("rebuild the lab's state from its events")
    .action(
      inProject(async (project) => {
        project.print(await project.client().call("rebuild_lab", {}), ({ events }) => `Rebuilt from ${events} events.`);
      }),
    );
}

function readingCommands(lab: Command): void {
  lab
    .command("status")
    .description("spend, missions and branches")
    .action(
      inProject(async (project) => {
        const status = await project.client().call("get_status", {});
        const branches = await project.client().call("list_branches", {});
        project.print({ ...status, branches }, ({ state, usd, usdCap, pendingDecisions, missions }) => {
          const rows = [...missions, ...branches].map(({ id, type, status, title }) => [id, type, status, title]);
          return `${state} · ${dollars(usd)}/${dollars(usdCap)} · ${pendingDecisions} in the inbox\n${table(rows)}`;
        });
      }),
    );
  lab
    .command("wait")
    .description("follow the lab until it needs you, or has nothing left to do")
    .option("-q, --quiet", "print only the ids of the decisions that wait")
    .action(inProject(wait));
  lab
    .command("feed")
    .description("what the lab has done lately")
    .option("--limit <n>", "how many entries", wholeNumber)
    .action(
      inProject(async (project, { limit }: { limit?: number }) => {
        const feed = await project.client().call("get_feed", { limit });
        project.print(feed, ({ entries }) =>
          table(entries.toReversed().map((each) => [each.seq, each.branch, each.summary])),
        );
      }),
    );
  lab
    .command("show <branch>")
    .description("a branch's evidence and conversation")
    .action(
      inProject(async (project, branch_id: string) => {
        project.print(await project.client().call("get_branch", { branch_id }), (branch) =>
          [
            `${branch.title} (${branch.status})\n${branch.intent}`,
            table(branch.observations.map(({ kind, text, url }) => [kind, text, url])),
            table(branch.messages.map(({ author, text }) => [author, text])),
          ].join("\n\n"),
        );
      }),
    );
  lab
    .command("seams")
    .description("what can be modified, and the versions in force")
    .action(
      inProject(async (project) => {
        const seams = await project.client().call("list_seams", {});
        project.print(seams, () => table(seams.map(({ name, version, text }) => [name, version, text?.slice(0, 60)])));
      }),
    );
  lab
    .command("preview <draft>")
    .description("print the page that approving a draft would publish, as HTML")
    .action(
      inProject(async (project, id: string) => {
        project.print(await project.client().call("preview_lab_post", { id }), ({ html }) => html);
      }),
    );
  lab
    .command("export <folder>")
    .description("write the blog as a static site")
    .option("--url <url>", "where it will be served, for the feed's links")
    .action(
      inProject(async (project, folder: string, { url }: { url?: string }) => {
        const { files } = await project.client().call("export_lab_blog", { url });
        for (const [name, text] of Object.entries(files)) {
          mkdirSync(dirname(join(folder, name)), { recursive: true });
          writeFileSync(join(folder, name), text);
        }
        project.print(Object.keys(files), (names) => `Wrote ${names.length} files to ${folder}.`);
      }),
    );
}

export function labCommands(program: Command): void {
  const lab = program.command("lab").description("run the research lab and its blog");
  steeringCommands(lab);
  readingCommands(lab);
}
