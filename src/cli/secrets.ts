import { Keys } from "../platform/keys.ts";
import { Secrets } from "../platform/secrets.ts";

/** A project's secret store, opened with no node. Its key is made if there is none yet. */
export const secretsIn = (home: string): Secrets => new Secrets(home, Keys.create(home), process.env);
