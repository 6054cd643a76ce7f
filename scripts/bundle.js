// Bundles src/ by tsdown.config.ts. Its command would tell every user of Node 20 to upgrade for its next version's sake.
import { build } from "tsdown";

await build({ logLevel: "error" });
