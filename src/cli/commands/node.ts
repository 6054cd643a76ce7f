import { setTimeout as sleep } from "node:timers/promises";
import { type Command, Option } from "commander";
import type { ResultOf } from "../../client/client.ts";
import type { Finding } from "../../kernel/feature.ts";
import type { AmbitNode } from "../../node/node.ts";
import { isAlive, runningNodes } from "../../platform/home.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import { confirm, hasTerminal, say, table, warn, wholeNumber } from "../output.ts";
import { inProject, type Project } from "../project.ts";

interface ServeOptions {
  port?: number;
  host?: string;
  apply?: boolean;
  detach?: boolean;
  review: boolean;
}

type Plan = ResultOf<"plan_config">;

const describePlan = ({ diff, notes }: Plan): string => [diff.trimEnd(), ...notes].join("\n");

const describeFindings = (findings: readonly Finding[]): string =>
  table(findings.map(({ status, subject, message }) => [status, subject, message.replaceAll("\n", " ")]));

/** A file that has changed since it was applied comes into force only on the operator's word. */
async function reviewEdit(call: (action: string, input: unknown) => Promise<unknown>, apply: boolean): Promise<void> {
  let plan: Plan;
  try {
    plan = (await call("plan_config", {})) as Plan;
  } catch (error) {
    if (apply) throw error;
    return warn(`${messageOf(error)}\nKeeping the configuration that was last applied.`);
  }
  if (!plan.changed) return;
  warn(describePlan(plan));
  if (apply || (hasTerminal() && (await confirm("Apply this change?"))))
    await call("apply_config", { digest: plan.digest });
  else
    warn(
      "The configuration file has changed. Keeping the stored snapshot; put the change into force with: ambit apply",
    );
}

function untilSignalled(starting: Promise<AmbitNode>): Promise<AmbitNode> {
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.once(signal, () => starting.then((node) => node.stop()).finally(() => process.exit()));
  }
  return starting;
}

function announce(project: Project, { url, pid }: { url: string; pid: number }): void {
  project.print({ url, pid }, () => `Ambit is serving ${url} (MCP at ${url}/mcp).`);
}

/** The background node has no terminal, so a changed file is put to the operator from here. */
async function serveDetached(project: Project, { port, host, apply = false }: ServeOptions): Promise<void> {
  const { configFile, home } = project;
  const { ensureNode, startDetached } = await import("../detach.ts");
  const address = [port === undefined ? [] : ["--port", String(port)], host ? ["--host", host] : []].flat();
  // `connect`, a hook or a relay may have started it already.
  const node =
    address.length === 0 && runningNodes(home).length > 0
      ? { ...(await ensureNode(configFile, home)), said: "" }
      : await startDetached(configFile, home, [...address, apply ? "--apply" : "--no-review"]);
  if (node.said) warn(node.said);
  const operator = project.client(undefined, node);
  await reviewEdit((action, input) => operator.call(action, input), apply);
  announce(project, node);
}

async function serve(project: Project, options: ServeOptions): Promise<void> {
  if (options.detach) return serveDetached(project, options);
  const [{ configFile }, { port, host, apply = false, review }] = [project, options];
  const { startNode } = await import("../../node/node.ts");
  const { url } = await untilSignalled(
    startNode({ configFile, port, host, beforeStart: review ? (call) => reviewEdit(call, apply) : undefined }),
  );
  announce(project, { url, pid: process.pid });
  process.send?.({ url, pid: process.pid, configFile });
}

async function worker(project: Project, { slots = 4 }: { slots?: number }): Promise<void> {
  if (slots < 1) throw new AmbitError("invalid_input", "A worker needs at least one slot.");
  const { startWorker } = await import("../../node/worker.ts");
  const { url } = await untilSignalled(startWorker({ configFile: project.configFile, slots }));
  project.print({ url, pid: process.pid, slots }, () => `The worker is taking tasks, ${slots} at once.`);
}

async function stop(project: Project): Promise<void> {
  const nodes = runningNodes(project.home);
  for (const node of nodes) {
    // The id of a dead node's process may have been reused: only one that answers as this project's node is signalled.
    await project.client(undefined, node).call("node_status");
    process.kill(node.pid, "SIGTERM");
    while (isAlive(node.pid) && runningNodes(project.home).some(({ pid }) => pid === node.pid)) await sleep(25);
  }
  project.print({ stopped: nodes.length }, () => (nodes.length > 0 ? "Stopped." : "No node was running."));
}

async function apply(project: Project, { yes }: { yes?: boolean }): Promise<void> {
  const [client, file] = [project.client(), project.foundConfigFile];
  const plan = await client.call("plan_config", { file });
  if (!plan.changed) return project.print(plan, () => "Nothing to apply: the file is already in force.");
  (project.json ? warn : say)(describePlan(plan));
  if (!yes && !(await confirm("Apply this change?"))) throw new AmbitError("declined", "Nothing was applied.");
  const { version } = await client.call("apply_config", { file, digest: plan.digest });
  project.print({ ...plan, version }, () => `Version ${version} is in force.`);
  // A new server that does not start, or a rule that matches none of its tools, shows only now.
  const faults = project.json ? [] : (await client.call("doctor")).filter(({ status }) => status !== "ok");
  if (faults.length > 0) warn(describeFindings(faults));
}

/** With no node to ask, the file can still be checked. */
async function offlineFindings(project: Project): Promise<Finding[]> {
  const { configLoader } = await import("../../node/features.ts");
  const file = await configLoader()
    .fromFile(project.configFile)
    .then(
      (): Finding => ({ subject: "configuration", status: "ok", message: `${project.configFile} is valid` }),
      (error): Finding => ({ subject: "configuration", status: "error", message: messageOf(error) }),
    );
  return [{ subject: "node", status: "error", message: "Not running. Start it with: ambit serve --detach" }, file];
}

async function doctor(project: Project): Promise<void> {
  const [node] = runningNodes(project.home);
  const findings: Finding[] = node
    ? [
        { subject: "node", status: "ok", message: `${node.url}, state in ${project.home}` },
        ...(await project.client().call("doctor")),
      ]
    : await offlineFindings(project);
  project.print(findings, describeFindings);
  if (findings.some(({ status }) => status === "error")) process.exitCode = 1;
}

export function nodeCommands(program: Command): void {
  program
    .command("serve")
    .description("run the node")
    .option("--port <n>", "the port (default: AMBIT_PORT, or 8797, or a free one if that is busy)", wholeNumber)
    .option("--host <address>", "the address to bind (default: 127.0.0.1)")
    .option("--apply", "put a changed configuration file into force without asking")
    .option("--detach", "run in the background")
    .addOption(new Option("--no-review", "say nothing of a changed file, which --detach does itself").hideHelp())
    .action(inProject(serve));
  program
    .command("url")
    .description("print the running node's address")
    .action(inProject((project) => project.print({ url: project.node().url }, ({ url }) => url)));
  program.command("stop").description("stop the running node").action(inProject(stop));
  program
    .command("apply")
    .description("show the change to the configuration, then put it into force")
    .option("--yes", "do not ask")
    .action(inProject(apply));
  program.command("doctor").description("check the node, its configuration and its servers").action(inProject(doctor));
}

export function workerCommands(program: Command): void {
  program
    .command("worker")
    .description("run tasks here for a node on PostgreSQL")
    .option("--slots <n>", "how many tasks it takes at once (default: 4)", wholeNumber)
    .action(inProject(worker));
}
