import { existsSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";

export const ROOT = resolve(import.meta.dirname, "../..");

/** A program's path, or nothing, with a message that its tests are skipped. Under `.ci/run` its absence is an error. */
export function findProgram(name, moreFolders = []) {
  const folders = [...(process.env.PATH ?? "").split(delimiter), ...moreFolders];
  const found = folders.map((folder) => join(folder, name)).find((path) => existsSync(path));
  if (!found && process.env.AMBIT_TEST_REQUIRE_PROGRAMS) throw new Error(`${name} is not installed.`);
  if (!found) console.warn(`Skipping the tests that need ${name}: it is not installed.`);
  return found;
}

/** The folder of a set of outside test vectors, or nothing, with a message that its tests are skipped. */
export function findVectors(name) {
  const folder = join(ROOT, "../shared/vectors", name);
  if (existsSync(folder)) return folder;
  console.warn(`Skipping the tests that need the ${name} vectors: there is no ${folder}.`);
}
