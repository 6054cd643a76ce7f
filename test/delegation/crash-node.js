// A node with one more action, which leaves a line in MARKS_FILE each time it runs. It prints its address when ready.
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { defineAction, startNode, z } from "../../dist/index.js";

const mark = defineAction({
  name: "mark",
  group: "marks",
  description: "Leaves a mark.",
  actionType: "Act",
  effect: "act",
  input: z.object({ job: z.string() }),
  async run({ job }) {
    appendFileSync(process.env.MARKS_FILE, `${job}\n`);
    await sleep(200);
    return { job };
  },
});
const features = [{ name: "marks", create: () => ({ actions: [mark] }) }];
const { url, operatorToken } = await startNode({ configFile: "ambit.yaml", port: 0, features, output() {} });
console.log(JSON.stringify({ url, token: operatorToken }));
