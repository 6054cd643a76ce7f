import { hash } from "node:crypto";
import type { Kernel } from "../../kernel/feature.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { network } from "../../services/network/index.ts";
import type { Driver, Surroundings } from "./driver.ts";
import { type Channel, channelSettings } from "./settings.ts";

const SECRET_FIELDS = new Set(["botToken", "appToken", "token", "password", "secret"]);

/** Each driver, and its library, loads only when a channel of its type is configured. */
async function loadDriver(channel: Channel, world: Surroundings): Promise<Driver> {
  switch (channel.type) {
    case "slack":
      return (await import("./drivers/slack.ts")).slackDriver(channel, world);
    case "discord":
      return (await import("./drivers/discord.ts")).discordDriver(channel, world);
    case "matrix":
      return (await import("./drivers/matrix.ts")).matrixDriver(channel, world);
    case "email":
      return (await import("./drivers/email.ts")).emailDriver(channel, world);
    case "webhook":
      return (await import("./drivers/webhook.ts")).webhookDriver(channel, world);
  }
}

/** The configured channels, and a driver for each that follows its configuration and secrets. */
export class Registry {
  /** Resolves once connections follow the latest settings and secrets. Until then a channel's state may be the old one's. */
  settled: Promise<unknown> = Promise.resolve();
  readonly #kernel: Kernel;
  readonly #drivers = new Map<string, { digest: string; driver: Promise<Driver> }>();

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
  }

  all(): Map<string, Channel> {
    return new Map(Object.entries(this.#kernel.config.read(channelSettings).channels));
  }

  get(id: string): Channel {
    const channel = this.all().get(id);
    if (channel) return channel;
    throw new AmbitError("not_found", `There is no channel "${id}". The operator lists them with: ambit channel list`);
  }

  /** Changes with the channel's settings and secrets. */
  digest(id: string): string {
    try {
      return hash("sha256", JSON.stringify(this.#withSecrets(id)));
    } catch {
      return "incomplete";
    }
  }

  /** Throws `missing_secret`. */
  driver(id: string): Promise<Driver> {
    const [digest, known] = [this.digest(id), this.#drivers.get(id)];
    if (known?.digest === digest) return known.driver;
    const { keys, now } = this.#kernel;
    const driver = loadDriver(this.#withSecrets(id), { network: this.#kernel.use(network), keys, now });
    this.#drivers.set(id, { digest, driver });
    return driver;
  }

  #withSecrets(id: string): Channel {
    const { secrets } = this.#kernel;
    const fields = Object.entries(this.get(id)).map(([name, value]) =>
      SECRET_FIELDS.has(name) ? [name, secrets.hide(secrets.expand(String(value)).trim())] : [name, value],
    );
    return Object.fromEntries(fields) as Channel;
  }
}
