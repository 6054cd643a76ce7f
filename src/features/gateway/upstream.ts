import { isSpecType } from "@modelcontextprotocol/client";
import type { Action, Call } from "../../kernel/action.ts";
import { MEGABYTE } from "../../kernel/config/core.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { ResourceList, ResourceRequest, ResourceRoute } from "../../kernel/resources.ts";
import { Turns } from "../../platform/waiting.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import {
  type ActionHost,
  isReserved,
  promptAction,
  promptName,
  resourceActions,
  SUBSCRIBE,
  toolAction,
} from "./actions.ts";
import { type Inventory, takeInventory } from "./connect.ts";
import type { Connection } from "./connection.ts";
import { Login } from "./login.ts";
import { listOf, routeTo, type ServerView } from "./resources.ts";
import { actionName, definitionText, reviewedTools, reviewTools, without } from "./review.ts";
import { visibleFields } from "./schemas.ts";
import type { ServerSettings } from "./settings.ts";
import { Supervisor } from "./supervisor.ts";
import type { Target } from "./wire.ts";

const MAX_RUN_INSTANCES = 64;
const IDLE_RUN_MS = 60 * 60_000;

export type ResourceListener = (uri: string, mayHear: (caller: Caller) => boolean) => void;

export interface ServerStatus {
  readonly name: string;
  readonly transport: "stdio" | "http";
  readonly state: Supervisor["state"];
  readonly problem?: string;
  readonly restarts: number;
  readonly runInstances: number;
  readonly tools: readonly Pick<Action, "name" | "description" | "effect" | "egress" | "destructive">[];
  /** New or changed tools that agents do not get until a person accepts them. */
  readonly withheld: readonly string[];
}

/** One configured server: its connections, and the actions that it adds to the catalog. */
export class Upstream implements ActionHost {
  readonly name: string;
  readonly settings: ServerSettings;
  /** Resolves once the stored tools are in the catalog and the server has had its first try. */
  readonly started: Promise<unknown>;
  readonly #kernel: Kernel;
  readonly #updated: ResourceListener;
  readonly #shared: Supervisor;
  readonly #byRun = new Map<string, Supervisor>();
  /** By definition, so that an action stays the same object while its definition does. */
  #actions = new Map<string, Action[]>();
  #inventory: Inventory | undefined;
  #login: Login | undefined;
  #hasResources = false;
  #withheld: readonly string[] = [];
  readonly #turns = new Turns();
  #relistQueued = false;
  #stopped = false;

  constructor(kernel: Kernel, name: string, settings: ServerSettings, updated: ResourceListener) {
    [this.#kernel, this.name, this.settings, this.#updated] = [kernel, name, settings, updated];
    const published = this.publish();
    this.#shared = new Supervisor(this.#target(), {
      connected: (connection) => this.#relist(connection),
      listChanged: () => this.#listChanged(),
      resourceUpdated: (uri) => updated(uri, (caller) => !settings.perRun && this.#offers(caller, SUBSCRIBE)),
    });
    this.started = Promise.all([published, this.#shared.attempt]);
  }

  supervisorFor({ caller }: Call): Supervisor {
    if (!this.settings.perRun || caller.kind === "person") return this.#shared;
    const { run, folder = this.#kernel.config.folder } = caller;
    let own = this.#byRun.get(run);
    if (own) return own;
    if (this.#byRun.size >= MAX_RUN_INSTANCES) {
      throw new AmbitError("upstream_unavailable", `${MAX_RUN_INSTANCES} runs already have their own "${this.name}".`, {
        status: 503,
      });
    }
    own = new Supervisor(this.#target(folder), {
      connected: async () => {},
      listChanged() {},
      resourceUpdated: (uri) => this.#updated(uri, (hearer) => hearer.run === run && this.#offers(hearer, SUBSCRIBE)),
    });
    this.#byRun.set(run, own);
    return own;
  }

  /** Stops the instances of runs that have ended or gone quiet. */
  async sweep(): Promise<void> {
    for (const [run, own] of this.#byRun) {
      const ended = await Promise.resolve(this.#kernel.identity.authenticate({ credential: run })).then(
        ({ control }) => control === "halted",
        (error) => error instanceof AmbitError,
      );
      if (!ended && Date.now() - own.usedAt < Math.max(IDLE_RUN_MS, this.settings.timeout)) continue;
      this.#byRun.delete(run);
      await own.stop();
    }
  }

  /** Puts the accepted tools in the catalog. Those of a server that is down stay listed, and say so when called. */
  publish(): Promise<unknown> {
    return this.#turns.take(async () => {
      const { accepted = [] } = (await reviewedTools(this.#kernel.store.db, this.name)) ?? {};
      const { tools = accepted, prompts = [] } = this.#inventory ?? {};
      const withheld = without(tools, accepted);
      const wanted: [string, () => Action[]][] = [
        ...without(tools, withheld).map((tool): [string, () => Action[]] => [
          definitionText(tool),
          () => [toolAction(this, tool)],
        ]),
        ...prompts.map(({ name }): [string, () => Action[]] => [promptName(name), () => [promptAction(this, name)]]),
        [String(this.#hasResources), () => (this.#hasResources ? resourceActions(this) : [])],
      ];
      this.#withheld = withheld.map(({ name }) => name);
      this.#actions = new Map(wanted.map(([key, make]) => [key, this.#actions.get(key) ?? make()]));
      if (!this.#stopped) this.#kernel.catalog.provide(`server ${this.name}`, [...this.#actions.values()].flat());
    });
  }

  list(kind: ResourceList, caller: Caller): JsonObject[] {
    return listOf(this.#viewFor(caller), kind);
  }

  route(request: ResourceRequest, caller: Caller, guess: boolean): ResourceRoute | undefined {
    return routeTo(this.#viewFor(caller), request, guess);
  }

  status(): ServerStatus {
    const { state, problem, restarts } = this.#shared;
    const tools = [...this.#actions.values()].flat().filter((action) => action.mcpTool);
    return {
      name: this.name,
      transport: this.settings.command ? "stdio" : "http",
      state,
      problem: state === "ready" ? undefined : problem,
      restarts,
      runInstances: this.#byRun.size,
      tools: tools.map(({ name, description, effect, egress, destructive }) => ({
        name,
        description,
        effect,
        egress,
        destructive,
      })),
      withheld: this.#withheld,
    };
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    this.#kernel.catalog.provide(`server ${this.name}`, []);
    await Promise.all([this.#shared, ...this.#byRun.values()].map((each) => each.stop()));
    await this.#turns.ended();
  }

  #target(root?: string): Target {
    const { config, processes, secrets, logger } = this.#kernel;
    const maxBytes = config.limits.messageMegabytes * MEGABYTE;
    return {
      name: this.name,
      settings: this.settings,
      folder: config.folder,
      root,
      maxBytes,
      processes,
      secrets,
      logger,
      loginAt: (url) => (this.#login ??= new Login(this.#kernel, this.name, url)),
    };
  }

  #offers(caller: Caller, suffix: string): boolean {
    const action = this.#kernel.catalog.get(actionName(this.name, suffix));
    return action !== undefined && caller.isOffered(action);
  }

  #viewFor(caller: Caller): ServerView {
    const offers = (suffix: string): boolean => this.#offers(caller, suffix);
    return { name: this.name, prefix: this.settings.prefix, inventory: this.#inventory, offers };
  }

  async #relist(connection: Connection): Promise<void> {
    await this.#turns.take(async () => {
      this.#relistQueued = false;
      const found = await takeInventory(connection);
      this.#hasResources = Boolean(connection.capabilities.resources);
      this.#inventory = {
        tools: found.tools.filter(({ name }) => !isReserved(name)).map(visibleFields),
        prompts: found.prompts.filter((each): boolean => isSpecType.Prompt(each)),
        resources: found.resources.filter((each): boolean => isSpecType.Resource(each)),
        resourceTemplates: found.resourceTemplates.filter((each): boolean => isSpecType.ResourceTemplate(each)),
      };
      await reviewTools(this.#kernel, this.name, this.#inventory.tools);
    });
    await this.publish();
  }

  /** However many notices come during one listing, one more follows. */
  #listChanged(): void {
    if (this.#relistQueued) return;
    this.#relistQueued = true;
    this.#shared.attempt
      .then(() => this.#shared.connection && this.#relist(this.#shared.connection))
      .catch(
        (err: unknown) =>
          this.#stopped || this.#kernel.logger.warn({ err, server: this.name }, "A server's lists could not be read"),
      );
  }
}
