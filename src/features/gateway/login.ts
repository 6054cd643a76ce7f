import { hash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { OAuthClientInformationMixed, OAuthDiscoveryState, OAuthTokens } from "@modelcontextprotocol/client";
import type { Kernel } from "../../kernel/feature.ts";
import type { Migrations } from "../../platform/store/migrate.ts";
import { network } from "../../services/network/index.ts";

/** The kind of the inbox item about an expired login, and the topic that announces a new one. */
export const LOGIN = "server-login";
export const loginKey = (server: string): string => `${LOGIN}:${server}`;

/** Longer than a request to the provider may take, so a lease ends by itself only when its holder has died. */
const LEASE_MS = 30_000;
const PROVIDER_LIMITS = { timeoutMs: 15_000, maxBytes: 1_000_000 };

declare module "../../platform/store/store.ts" {
  interface Tables {
    /** Logins that wait for the browser to come back, by a digest of their `state`. `data` is encrypted. */
    login_attempts: { state: string; credential: string; data: string; expires_at: number };
    /** Which logins a replica is refreshing now. */
    login_leases: { secret: string; expires_at: number };
  }
}

export const loginMigrations: Migrations = {
  async "logins-1"({ table }) {
    await table("login_attempts", { state: "text", credential: "text", data: "text", expires_at: "bigint" }, ["state"]);
    await table("login_leases", { secret: "text", expires_at: "bigint" }, ["secret"]);
  },
};

export interface StoredLogin {
  discovery?: OAuthDiscoveryState;
  client?: OAuthClientInformationMixed;
  /** Absent once the login has expired. */
  tokens?: OAuthTokens;
}

/** One server's OAuth tokens. They are stored under its name and its URL, so that no edit can send them elsewhere. */
export class Login {
  readonly server: string;
  readonly url: string;
  readonly #kernel: Kernel;
  readonly #secret: string;
  #stored: StoredLogin = {};
  #hidden: string[] = [];
  #renewal: Promise<void> | undefined;

  constructor(kernel: Kernel, server: string, url: string) {
    [this.#kernel, this.server, this.url] = [kernel, server, url];
    this.#secret = `OAUTH_${server.replace(/\W/g, "_")}_${hash("sha256", `${server}\n${url}`).slice(0, 24)}`;
    this.#load();
  }

  get token(): string | undefined {
    return this.#stored.tokens?.access_token;
  }

  /** Where the last login was made. */
  get provider(): string | undefined {
    return this.#stored.discovery?.authorizationServerUrl;
  }

  /** The server names its provider. Only the host that the operator chose may be private without being listed. */
  readonly fetch = (url: string | URL, init?: RequestInit): Promise<Response> => {
    const operatorChosen = new URL(url).hostname === new URL(this.url).hostname;
    return this.#kernel.use(network).fetcher({ ...PROVIDER_LIMITS, operatorChosen })(url, init);
  };

  save(login: StoredLogin | undefined): void {
    if (login) this.#kernel.secrets.set(this.#secret, JSON.stringify(login));
    else this.#kernel.secrets.delete(this.#secret);
    this.#load();
  }

  /** Replaces a token that the server refused. However many calls and replicas ask, the provider is asked once. */
  async renew(refused: string | undefined): Promise<void> {
    if (this.token === refused) {
      this.#renewal ??= this.#renew(refused).finally(() => {
        this.#renewal = undefined;
      });
      await this.#renewal;
    }
    if (this.token) return;
    const state = this.#stored.client ? "Its login has expired" : "It answered HTTP 401, so it needs a key or a login";
    throw new Error(`${state}. The operator can run: ambit login ${this.server}`);
  }

  #load(): void {
    const { secrets } = this.#kernel;
    const text = secrets.stored(this.#secret);
    this.#stored = JSON.parse(text ?? "{}") as StoredLogin;
    const { tokens, client } = this.#stored;
    // Every call is searched for each hidden value, so those of spent tokens must not pile up.
    for (const value of this.#hidden) secrets.unhide(value);
    this.#hidden = [text, tokens?.access_token, tokens?.refresh_token].flatMap((value) => value ?? []);
    for (const value of [...this.#hidden, client?.client_secret ?? ""]) secrets.hide(value);
  }

  async #renew(refused: string | undefined): Promise<void> {
    if (refused === undefined) return this.#load();
    while (!(await this.#takeLease())) await sleep(100);
    try {
      this.#load();
      if (this.token === refused) await this.#refresh();
    } finally {
      await this.#kernel.commit(({ db }) => db.deleteFrom("login_leases").where("secret", "=", this.#secret).execute());
    }
  }

  #takeLease(): Promise<unknown> {
    return this.#kernel.commit(async ({ db, now }) => {
      await db.deleteFrom("login_leases").where("expires_at", "<", now).execute();
      return db
        .insertInto("login_leases")
        .values({ secret: this.#secret, expires_at: now + LEASE_MS })
        .onConflict((conflict) => conflict.doNothing())
        .returning("secret")
        .executeTakeFirst();
    });
  }

  async #refresh(): Promise<void> {
    const before = this.#stored;
    const tokens = await this.#askProvider(before);
    // A person may have logged in or out meanwhile.
    this.#load();
    if (this.token !== before.tokens?.access_token) return;
    this.save({ ...before, tokens });
    if (tokens) return;
    const { server } = this;
    const message = `The login to "${server}" has expired, so calls to its tools fail. Log in again: ambit login ${server}`;
    const item = { kind: LOGIN, key: loginKey(server), agent: "ambit", action: "login_server", input: { server } };
    await this.#kernel.commit((tx) => this.#kernel.inbox.raise(tx, { ...item, reasons: [{ rule: LOGIN, message }] }));
  }

  /** Gives nothing if the provider will not renew this login. A passing failure throws, and the tokens are kept. */
  async #askProvider({ discovery, client, tokens }: StoredLogin): Promise<OAuthTokens | undefined> {
    if (!discovery || !client || !tokens?.refresh_token) return undefined;
    const { OAuthError, refreshAuthorization } = await import("@modelcontextprotocol/client");
    return refreshAuthorization(discovery.authorizationServerUrl, {
      metadata: discovery.authorizationServerMetadata,
      resource: discovery.resourceMetadata?.resource,
      clientInformation: client,
      refreshToken: tokens.refresh_token,
      fetchFn: this.fetch,
    }).catch((error: unknown) => {
      if (error instanceof OAuthError && /^(invalid|unauthorized|unsupported|access)_/.test(error.code))
        return undefined;
      throw error;
    });
  }
}
