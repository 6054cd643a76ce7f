import { createRequire } from "node:module";
import { dirname, join } from "node:path";

const require = createRequire(import.meta.url);

/** A file that ships with Ambit, by its path in the package. `src/…/NAME.worker.ts` builds to `dist/workers/NAME.js`. */
export function packageFile(path: string): string {
  return join(dirname(require.resolve("ambit/package.json")), path);
}

export const VERSION: string = (require("ambit/package.json") as { version: string }).version;
