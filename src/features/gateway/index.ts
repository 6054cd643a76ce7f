import { z } from "zod";
import { defineAction, type Signatures } from "../../kernel/action.ts";
import { OPERATOR_READ } from "../../kernel/actions/common.ts";
import type { Feature, Finding, Kernel } from "../../kernel/feature.ts";
import { Turns, waitAtMost } from "../../platform/waiting.ts";
import { LOGIN, loginMigrations } from "./login.ts";
import { loginActions, loginRoutes } from "./login-flow.ts";
import { decideTools, forgetOtherServers, gatewayMigrations, TOOL_REVIEW } from "./review.ts";
import { gatewaySettings } from "./settings.ts";
import type { ResourceListener, ServerStatus, Upstream } from "./upstream.ts";

/** A server that takes longer than this to start goes on in the background, and holds up nothing else. */
const FIRST_TRY_MS = 10_000;

/** The running servers, kept in step with the configuration. */
class Upstreams {
  updated: ResourceListener = () => {};
  readonly byName = new Map<string, Upstream>();
  readonly #kernel: Kernel;
  readonly #turns = new Turns();

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
  }

  /** Only servers whose settings have changed, or for which `restart` holds, are restarted. */
  async reconcile(restart?: (upstream: Upstream) => boolean): Promise<void> {
    const fresh = await this.#turns.take(() => this.#replace(restart));
    await waitAtMost(FIRST_TRY_MS, Promise.all(fresh.map(({ started }) => started)));
  }

  async stop(): Promise<void> {
    await this.#turns.ended();
    await Promise.all([...this.byName.values()].map((upstream) => upstream.stop()));
  }

  async #replace(restart?: (upstream: Upstream) => boolean): Promise<Upstream[]> {
    const { mcpServers } = this.#kernel.config.read(gatewaySettings);
    const outdated = [...this.byName.values()].filter(
      (each) => restart?.(each) || JSON.stringify(each.settings) !== JSON.stringify(mcpServers[each.name]),
    );
    for (const { name } of outdated) this.byName.delete(name);
    await Promise.all(outdated.map((upstream) => upstream.stop()));
    await forgetOtherServers(this.#kernel, Object.keys(mcpServers));
    const missing = Object.entries(mcpServers).filter(([name, { disabled }]) => !disabled && !this.byName.has(name));
    if (missing.length === 0) return [];
    const { Upstream } = await import("./upstream.ts");
    const added = missing.map(
      ([name, settings]) => new Upstream(this.#kernel, name, settings, (...update) => this.updated(...update)),
    );
    for (const upstream of added) this.byName.set(upstream.name, upstream);
    return added;
  }
}

function findingOf({ name, state, problem, tools, withheld, restarts }: ServerStatus): Finding {
  const subject = `server ${name}`;
  if (state === "down") return { subject, status: "error", message: `down, and retrying. ${problem}` };
  if (state === "starting") return { subject, status: "warning", message: "still starting" };
  if (withheld.length > 0)
    return {
      subject,
      status: "warning",
      message: `new or changed tools are withheld (${withheld.join(", ")}). See: ambit inbox`,
    };
  return {
    subject,
    status: "ok",
    message: `${tools.length} tools${restarts > 0 ? `, restarted ${restarts} times` : ""}`,
  };
}

const gatewayActions = (statuses: () => ServerStatus[]) => [
  defineAction({
    ...OPERATOR_READ,
    name: "list_servers",
    description: "Each upstream MCP server with its state and tools.",
    input: z.object({}),
    run: statuses,
  }),
];

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof gatewayActions> {}
}

/** Puts the configured MCP servers behind the gate. */
export const gateway: Feature = {
  name: "gateway",
  settings: gatewaySettings,
  migrations: { ...gatewayMigrations, ...loginMigrations },
  create(kernel) {
    const upstreams = new Upstreams(kernel);
    const all = (): Upstream[] => [...upstreams.byName.values()];
    const statuses = (): ServerStatus[] => all().map((upstream) => upstream.status());
    const inBackground = (work: Promise<unknown> | undefined): void =>
      void work?.catch((err: unknown) => kernel.logger.error({ err }, "A server could not be updated"));
    const sweep = (): Promise<unknown> => Promise.all(all().map((upstream) => upstream.sweep()));
    kernel.changes.on(TOOL_REVIEW, (name) => {
      for (const upstream of all()) if (name === "" || name === upstream.name) inBackground(upstream.publish());
    });
    kernel.changes.on("secret", (name) => {
      const reference = new RegExp(`\\$\\{(env:)?${name}[:}]`);
      inBackground(upstreams.reconcile(({ settings }) => reference.test(JSON.stringify(settings))));
    });
    kernel.changes.on(LOGIN, (server) => inBackground(upstreams.reconcile(({ name }) => name === server)));
    for (const topic of ["credential", "controls"]) kernel.changes.on(topic, () => inBackground(sweep()));
    return {
      actions: [...gatewayActions(statuses), ...loginActions(kernel)],
      publicRoutes: (app) => loginRoutes(kernel, app),
      decisions: { [TOOL_REVIEW]: decideTools },
      resources: {
        list: (kind, caller) => all().flatMap((upstream) => upstream.list(kind, caller)),
        route(request, caller) {
          const routes = (guess: boolean) => all().flatMap((upstream) => upstream.route(request, caller, guess) ?? []);
          const guesses = routes(true);
          // A URI that no server listed goes to one only if there is no other that it could be for.
          return routes(false)[0] ?? (guesses.length === 1 ? guesses[0] : undefined);
        },
        watch(updated) {
          upstreams.updated = updated;
        },
      },
      start() {
        kernel.every(60_000, "idle servers", sweep);
        return upstreams.reconcile();
      },
      reconfigure: () => upstreams.reconcile(),
      stop: () => upstreams.stop(),
      health: () => statuses().map(findingOf),
    };
  },
};
