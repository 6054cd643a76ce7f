import type { Secrets } from "../../platform/secrets.ts";
import type { ModelConfig } from "./settings.ts";

const DEFAULTS: Readonly<Record<string, { url: string; apiKey: string }>> = {
  anthropic: { url: "https://api.anthropic.com/v1", apiKey: "${ANTHROPIC_API_KEY}" },
  openai: { url: "https://api.openai.com/v1", apiKey: "${OPENAI_API_KEY}" },
};

export interface Endpoint {
  /** Without a slash at the end. */
  readonly url: string;
  readonly apiKey: string | undefined;
}

/** Throws `missing_secret`. An address with no path gets `/v1`, which people often leave out. */
export function endpointOf(model: ModelConfig, secrets: Secrets): Endpoint {
  const defaults = DEFAULTS[model.provider];
  const url = secrets.expand(model.url ?? defaults?.url ?? "").replace(/\/+$/, "");
  const key = model.apiKey ?? defaults?.apiKey;
  return {
    url: /^https?:\/\/[^/]+$/.test(url) ? `${url}/v1` : url,
    apiKey: key && secrets.hide(secrets.expand(key).trim()),
  };
}
