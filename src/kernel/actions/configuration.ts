import { statSync } from "node:fs";
import { resolve } from "node:path";
import { closest } from "fastest-levenshtein";
import { z } from "zod";
import { AmbitError } from "../../protocols/problem.ts";
import { defineAction } from "../action.ts";
import { type Config, snapshotDigest } from "../config/load.ts";
import type { Snapshot } from "../config/settings.ts";
import { diffSnapshots, latestSnapshot, storeSnapshot } from "../config/versions.ts";
import type { Feature, Finding, Kernel, Parts } from "../feature.ts";
import { matchesAction } from "../identity/rules.ts";
import { OPERATOR_READ, OPERATOR_RECORD, plainText } from "./common.ts";

const INBOX_KEY = "config";
const file = plainText(4096).optional().describe("By default the file that the node was started with.");

/** Tells features of each new configuration, one after another. */
class Rollout {
  settled: Promise<void> = Promise.resolve();

  start(kernel: Kernel): void {
    const tell = async (part: Parts): Promise<void> => {
      try {
        await part.reconfigure?.();
      } catch (err) {
        kernel.logger.error({ err }, "A feature could not take up the new configuration");
      }
    };
    kernel.changes.on("config", () => {
      this.settled = this.settled.then(async () => void (await Promise.all(kernel.parts.map(tell))));
    });
  }
}

const isInForce = (kernel: Kernel, snapshot: Snapshot): boolean =>
  snapshotDigest(snapshot) === snapshotDigest(kernel.config.snapshot);

export const configurationActions = (kernel: Kernel, rollout: Rollout) => [
  defineAction({
    ...OPERATOR_READ,
    name: "plan_config",
    description: "Check the configuration on disk, and show how it differs from the one in force.",
    input: z.object({ file }),
    async run({ file = kernel.configFile }) {
      const proposed = await kernel.loader.fromFile(file);
      const changed = !isInForce(kernel, proposed.snapshot);
      const notes = changed ? await Promise.all(kernel.parts.map((part) => part.preview?.(proposed) ?? [])) : [];
      const diff = changed ? await diffSnapshots(kernel.config.snapshot, proposed.snapshot) : "";
      return { changed, digest: snapshotDigest(proposed.snapshot), diff, notes: notes.flat() };
    },
  }),
  defineAction({
    ...OPERATOR_RECORD,
    name: "apply_config",
    description: "Put the configuration on disk into force.",
    input: z.object({
      file,
      digest: z.string().optional().describe("From plan_config. Refuses if the files have changed since."),
    }),
    async run({ file = kernel.configFile, digest }, call) {
      const { snapshot } = await kernel.loader.fromFile(file);
      if (digest && digest !== snapshotDigest(snapshot)) {
        throw new AmbitError(
          "conflict",
          "The configuration changed after you saw it. Nothing was applied; look again.",
        );
      }
      const applied = await call.commit(async (tx) => {
        call.annotate({ digest: snapshotDigest(snapshot) });
        await kernel.inbox.withdraw(tx, INBOX_KEY);
        return {
          version: isInForce(kernel, snapshot)
            ? kernel.config.version
            : await storeSnapshot(tx, snapshot, call.caller.name),
        };
      });
      await rollout.settled;
      return applied;
    },
  }),
];

/** The configuration on disk if it differs from the one in force, or why it cannot be applied. */
async function editOnDisk(kernel: Kernel): Promise<Config | AmbitError | undefined> {
  try {
    const snapshot = kernel.loader.snapshot(kernel.configFile);
    return isInForce(kernel, snapshot) ? undefined : await kernel.loader.compile(snapshot, kernel.config.folder, 0);
  } catch (error) {
    if (error instanceof AmbitError) return error;
    throw error;
  }
}

/** Gives the task that shows an edit in the inbox. Only a person's approval puts it into force. */
function watcher(kernel: Kernel): () => Promise<void> {
  let seen = "";
  let named: string[] = [];
  const state = (): string => {
    const files = [kernel.configFile, ...Object.keys(kernel.config.snapshot.files), ...named];
    const times = files.map(
      (file) => statSync(resolve(kernel.config.folder, file), { throwIfNoEntry: false })?.ctimeMs,
    );
    return [kernel.config.version, ...times].join(" ");
  };
  return async () => {
    const current = state();
    if (current === seen) return;
    const { version } = kernel.config;
    const edit = await editOnDisk(kernel);
    if (!edit || edit instanceof AmbitError) {
      await kernel.commit((tx) => kernel.inbox.withdraw(tx, INBOX_KEY));
    } else {
      named = Object.keys(edit.snapshot.files);
      const input = { file: kernel.configFile, diff: await diffSnapshots(kernel.config.snapshot, edit.snapshot) };
      const reasons = [
        { rule: "config", message: "The configuration was edited. It grants nothing until you approve it." },
      ];
      const item = {
        kind: "config",
        key: INBOX_KEY,
        agent: "ambit",
        action: "apply_config",
        input,
        reasons,
        data: edit.snapshot,
      };
      await kernel.commit(async (tx) => {
        // An edit that was applied meanwhile needs no decision. The new version brings another look.
        if ((await latestSnapshot(tx.db))?.version === version) await kernel.inbox.raise(tx, item);
      });
    }
    seen = current;
  };
}

async function configHealth(kernel: Kernel): Promise<Finding> {
  const subject = "configuration";
  const edit = await editOnDisk(kernel);
  if (edit instanceof AmbitError)
    return { subject, status: "error", message: `The file cannot be applied. ${edit.message}` };
  if (edit)
    return {
      subject,
      status: "warning",
      message: "The file has changes that are not in force. See them with: ambit apply",
    };
  return { subject, status: "ok", message: `version ${kernel.config.version} is in force` };
}

/** A misspelt restriction restricts nothing. It cannot be an error, since a server's tools are known only once it runs. */
function idleRestrictions({ catalog, config }: Kernel): Finding[] {
  const actions = catalog.all();
  const names = actions.flatMap(({ name, group }) => [name, `@${group}`]);
  const roleByPattern = new Map(
    Object.entries(config.roles).flatMap(([role, { ask, deny }]) =>
      [...ask, ...deny].map((each) => [each, role] as const),
    ),
  );
  return [...roleByPattern]
    .filter(([pattern]) => !actions.some((action) => matchesAction(pattern, action)))
    .map(([pattern, role]) => ({
      subject: `role ${role}`,
      status: "warning",
      message: `"${pattern}" matches no action, so it holds nothing back. The nearest is ${closest(pattern, names)}.`,
    }));
}

export const configuration: Feature = {
  name: "configuration",
  create(kernel) {
    const rollout = new Rollout();
    return {
      actions: configurationActions(kernel, rollout),
      decisions: {
        config: (tx, item, snapshot) =>
          item.status === "approved" && storeSnapshot(tx, snapshot as Snapshot, item.decidedBy ?? ""),
      },
      async start() {
        rollout.start(kernel);
        const watch = watcher(kernel);
        await watch();
        kernel.every(500, "configuration watch", watch);
      },
      health: async () => [await configHealth(kernel), ...idleRestrictions(kernel)],
    };
  },
};
