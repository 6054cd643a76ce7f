// `npm run bench` runs the gateway's benchmark; `npm run bench -- NAME [ARGUMENT...]` runs another.
import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { cpus } from "node:os";
import { join } from "node:path";

const names = readdirSync(import.meta.dirname)
  .filter((file) => file.endsWith(".js") && file !== "run.js")
  .map((file) => file.slice(0, -3));
const [name = "gateway", ...args] = process.argv.slice(2);
if (!names.includes(name)) {
  console.error(`Choose one of: ${names.join(", ")}`);
  process.exit(2);
}
console.log(`${name} on Node ${process.version}, ${cpus().length} x ${cpus()[0].model}\n`);
process.exitCode =
  spawnSync(process.execPath, [join(import.meta.dirname, `${name}.js`), ...args], { stdio: "inherit" }).status ?? 1;
