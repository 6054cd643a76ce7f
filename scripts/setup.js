// Lets `npm start`, `npm test` and `npm run bench` work on a fresh clone: installs if needed, then builds.
import { execSync } from "node:child_process";
import { existsSync } from "node:fs";

// Installing runs `prepare`, which builds.
execSync(existsSync("node_modules/.package-lock.json") ? "npm run -s build" : "npm ci", { stdio: "inherit" });
