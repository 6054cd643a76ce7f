// Each feature adds its actions' types by declaration merging. No emitted declaration imports them, so the client's is made to.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";

const read = (file) => readFileSync(`dist/types/${file}`, "utf8");
const merging = readdirSync("dist/types", { recursive: true }).filter(
  (file) => file.endsWith(".d.ts") && /^ +interface Actions\b/m.test(read(file)),
);
const imports = merging.map((file) => `import "./${file.replace(/\.d\.ts$/, ".js")}";\n`);
writeFileSync("dist/types/client.d.ts", read("client.d.ts").replace(/^import ".*\n/gm, "") + imports.join(""));
