import { readdirSync } from "node:fs";
import { basename } from "node:path";
import { defineConfig } from "tsdown";

const workers = readdirSync("src", { recursive: true, encoding: "utf8" })
  .filter((file) => file.endsWith(".worker.ts"))
  .map((file) => [`workers/${basename(file, ".worker.ts")}`, `src/${file}`]);

export default defineConfig({
  entry: {
    cli: "src/cli/main.ts",
    program: "src/cli/program.ts",
    "ambit-hook": "src/cli/hook/main.ts",
    index: "src/index.ts",
    client: "src/client.ts",
    gcp: "src/gcp.ts",
    ...Object.fromEntries(workers),
  },
  platform: "node",
  target: "node20.19",
  fixedExtension: false,
  dts: false,
  clean: ["dist/*.js", "dist/workers"],
  logLevel: "warn",
  // These are many small files that every start loads. As one file each they load several times faster.
  deps: {
    alwaysBundle: [/^(kysely|commander|yaml|zod|hono|@hono\/node-server|@modelcontextprotocol\/\w+|ajv)($|\/)/],
    onlyBundle: false,
  },
});
