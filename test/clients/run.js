/** `npm run test:clients`: installs the clients, then runs `*.real.ts` in a network namespace that has only loopback. */
import { spawnSync } from "node:child_process";
import { installClients } from "./install.js";

installClients();
const asRoot = process.getuid() === 0 ? [] : ["--map-root-user"];
const vitest = ["node_modules/.bin/vitest", "run", "--config", "test/clients/vitest.config.ts"];
const script = 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"';
const { status, error } = spawnSync(
  "unshare",
  ["--net", ...asRoot, "sh", "-c", script, "sh", ...vitest, ...process.argv.slice(2)],
  { stdio: "inherit" },
);
if (error) console.error(`These tests need Linux, with unshare and ip: ${error.message}`);
process.exitCode = status ?? 1;
