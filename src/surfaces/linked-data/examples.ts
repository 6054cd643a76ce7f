import { readdirSync } from "node:fs";
import { join } from "node:path";
import { packageFile } from "../../platform/package.ts";

export const examplesFolder = (): string => packageFile("examples/golden-path");

/** The paths of a folder's JSON and JSON-LD files. */
export function documentsIn(folder: string): string[] {
  return readdirSync(folder)
    .filter((name) => /\.json(ld)?$/.test(name))
    .sort()
    .map((name) => join(folder, name));
}
