/** `ambit channel add`: asks, stores the secrets, edits and applies the file, then links and tests. */
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { ResultOf } from "../../client/client.ts";
import { channelSettings } from "../../features/channels/settings.ts";
import { parseInput } from "../../kernel/action.ts";
import { unknownName } from "../../kernel/config/document.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { confirm, hasTerminal, warn } from "../output.ts";
import type { Project } from "../project.ts";
import { getInConfig, openConfig, setInConfig } from "./config-edit.ts";
import { restore, type TextFile } from "./settings-file.ts";

export interface AddOptions {
  readonly set?: readonly string[];
  readonly yes?: boolean;
  readonly wait?: number;
}

type State = ResultOf<"list_channels">[number];

const GUIDES: Readonly<Record<string, { readonly steps: string; readonly asks: Readonly<Record<string, string>> }>> = {
  slack: {
    steps: "At https://api.slack.com/apps, create an app from the manifest in docs/channels/slack.md, and install it.",
    asks: { botToken: "Bot token (xoxb-…)", appToken: "App-level token with connections:write (xapp-…)" },
  },
  discord: {
    steps: "At https://discord.com/developers/applications, create an application and add its bot to your server.",
    asks: { token: "The bot's token" },
  },
  matrix: {
    steps: "Register an account for the node, and invite it to a room of two that has no encryption.",
    asks: { homeserver: "The homeserver's URL", token: "The account's access token" },
  },
  email: {
    steps: "Give the node a mailbox of its own.",
    asks: { address: "Its address", password: "Its password", "imap.host": "IMAP host", "smtp.host": "SMTP host" },
  },
  webhook: { steps: "The node will POST signed JSON to your address.", asks: { url: "The URL" } },
};

const SECRET = /^(\w*token|password|secret)$/i;
const CONNECT_MS = 45_000;

const secretName = (channel: string, key: string): string =>
  `${channel}_${key.replace(/[A-Z]/g, "_$&")}`.replaceAll("-", "_").toUpperCase();

async function ask(name: string, key: string, message: string): Promise<string> {
  const variable = SECRET.test(key) && secretName(name, key);
  const inEnvironment = variable && process.env[variable];
  if (inEnvironment) return inEnvironment;
  if (!hasTerminal()) {
    const remedy = variable ? `Set ${variable} in the environment` : `Pass --set ${key}=VALUE`;
    throw new AmbitError("invalid_input", `${key} is missing, and there is no terminal to ask on. ${remedy}.`);
  }
  const prompts = await import("@clack/prompts");
  const answer = await (variable ? prompts.password : prompts.text)({ message, output: process.stderr });
  if (typeof answer === "string" && answer.trim() !== "") return answer.trim();
  throw new AmbitError("declined", "Nothing was changed.");
}

/** The entry for the file, and the secrets that it refers to. */
function entryFrom(type: string, name: string, answers: Map<string, string>): [JsonObject, Map<string, string>] {
  const [entry, secrets]: [JsonObject, Map<string, string>] = [{ type }, new Map()];
  for (const [key, text] of answers) {
    const [outer = "", inner] = key.split(".");
    let value: unknown =
      /(^|\.)(port|approvals)$/.test(key) && /^(\d+|true|false)$/.test(text) ? JSON.parse(text) : text;
    if (SECRET.test(key) && !/^\$\{\w+\}$/.test(text)) {
      secrets.set(secretName(name, key), text);
      value = `\${${secretName(name, key)}}`;
    }
    entry[outer] = inner ? { ...(entry[outer] as JsonObject), [inner]: value } : value;
  }
  parseInput(channelSettings.schema, { channels: { [name]: entry } });
  return [entry, secrets];
}

/** Gives the channel's state once `done` holds of it, or after `ms`. */
async function stateWhen(project: Project, name: string, ms: number, done: (state: State) => boolean): Promise<State> {
  for (const until = Date.now() + ms; ; await sleep(200)) {
    const channels = await project.client().call("list_channels");
    const state = channels.find(({ id }) => id === name);
    if (!state)
      throw new AmbitError(
        "not_found",
        unknownName(
          "channel",
          name,
          channels.map(({ id }) => id),
        ),
      );
    if (done(state) || Date.now() >= until) return state;
  }
}

export async function sendTest(project: Project, channel: string): Promise<void> {
  project.print(await project.client().call("test_channel", { channel }), () => "A test message was sent.");
}

export async function link(project: Project, channel: string, wait = hasTerminal() ? 600 : 0): Promise<void> {
  const newest = ({ links }: State): string | undefined => links.at(-1)?.at;
  const before = await stateWhen(project, channel, 0, () => true);
  const issued = await project.client().call("link_channel", { channel });
  const how = `Within 15 minutes, send this in private to ${before.detail || "the node"}:\n\n    ${issued.code}\n`;
  if (wait === 0) return project.print(issued, () => how);
  warn(`${how}\nWaiting for it…`);
  const after = await stateWhen(project, channel, wait * 1000, (state) => newest(state) !== newest(before));
  if (newest(after) === newest(before))
    throw new AmbitError("timeout", `The code has not arrived. ${after.problem?.message ?? "See: ambit channel list"}`);
  warn(`Linked ${after.links.at(-1)?.account}.`);
  await sendTest(project, channel);
}

/** Shows the change, and applies it with its secrets. If that fails or is declined, the file is put back. */
async function applyEdit(
  project: Project,
  file: TextFile,
  options: AddOptions,
  secrets?: Map<string, string>,
): Promise<void> {
  const [client, path] = [project.client(), project.configFile];
  file.save();
  try {
    const plan = await client.call("plan_config", { file: path });
    warn(plan.diff);
    if (!options.yes && !(await confirm("Apply this change?")))
      throw new AmbitError("declined", "Nothing was changed.");
    for (const [name, value] of secrets ?? []) await client.call("set_secret", { name, value });
    if (plan.changed) await client.call("apply_config", { digest: plan.digest });
  } catch (error) {
    restore(path, file.before);
    throw error;
  }
}

async function addActivityPub(project: Project, answers: Map<string, string>, options: AddOptions): Promise<void> {
  const [client, file] = [project.client(), openConfig(project.configFile)];
  const earlier = getInConfig(file, ["activitypub"]) as JsonObject | undefined;
  setInConfig(file, ["activitypub"], { ...earlier, ...Object.fromEntries(answers) });
  await applyEdit(project, file, options);
  const found = (await client.call("doctor")).find(({ subject }) => subject === "activitypub");
  if (found?.status === "error") throw new AmbitError("channel_failed", found.message);
  project.print(found, () => `The node's account is ${found?.message}`);
}

/** DIDComm has nothing to set up beyond the pairing. */
async function pingPeer(project: Project, peer: string): Promise<void> {
  if (peer === "didcomm") throw new AmbitError("invalid_input", "Name the peer: ambit channel add didcomm PEER");
  project.print(await project.client().call("ping_didcomm", { peer }), () => `${peer} answered a trust ping.`);
}

export async function addChannel(project: Project, type: string, name: string, options: AddOptions): Promise<void> {
  const [client, path, guide] = [project.client(), project.configFile, GUIDES[type]];
  if (type === "didcomm") return pingPeer(project, name);
  if ((await client.call("plan_config", { file: path })).changed)
    throw new AmbitError("conflict", "The configuration file has other changes. Review them first: ambit apply");
  const answers = new Map(
    options.set?.map((pair) => [pair.split("=", 1)[0] ?? "", pair.replace(/^[^=]*=?/, "").trim()]),
  );
  if (type === "activitypub") return addActivityPub(project, answers, options);
  warn(guide?.steps ?? "");
  for (const [key, question] of Object.entries(guide?.asks ?? {}))
    if (!answers.has(key)) answers.set(key, await ask(name, key, question));
  const madeUp = type === "webhook" && !answers.has("secret") && `whsec_${randomBytes(32).toString("base64")}`;
  if (madeUp) answers.set("secret", madeUp);
  const [entry, secrets] = entryFrom(type, name, answers);

  const file = openConfig(path);
  setInConfig(file, ["channels", name], entry);
  await applyEdit(project, file, options, secrets);
  if (madeUp) warn(`Verify its signatures with this secret, which is not shown again: ${madeUp}`);

  const { status, detail } = await stateWhen(project, name, CONNECT_MS, ({ status }) => status !== "connecting");
  if (status !== "connected")
    throw new AmbitError(
      "channel_failed",
      `${name} was added, but is not connected. ${detail}\nRun this command again to change its settings.`,
    );
  await (type === "webhook" ? sendTest(project, name) : link(project, name, options.wait));
}
