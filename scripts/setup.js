// Lets `npm start`, `npm test` and `npm run bench` work on a fresh clone: installs if needed, then builds.
import { execSync } from "node:child_process";
import { existsSync } from "node:fs";

const installed = existsSync("node_modules/.package-lock.json");
if (!installed) console.log("Installing and building. If SQLite has to be compiled, this takes a minute or two.");
// Installing runs `prepare`, which builds.
execSync(installed ? "npm run -s build" : "npm ci", { stdio: "inherit" });
