// Run with --allow-natives-syntax. Starts the node in this folder, then has V8 discard optimised code during a Cedar call.
import { statefulIsAuthorized } from "@cedar-policy/cedar-wasm/nodejs";
import { startNode } from "../../dist/index.js";

const node = await startNode({ configFile: "ambit.yaml", port: 0 });
const tellV8 = (intrinsic) => new Function("target", `%${intrinsic}(target)`)(statefulIsAuthorized);
const uid = { type: "Agent", id: "" };
const decide = (meanwhile = () => {}) =>
  statefulIsAuthorized({
    toJSON() {
      meanwhile();
      return { principal: uid, action: uid, resource: uid, context: {}, entities: [], preparsedPolicySetId: "" };
    },
  });

tellV8("PrepareFunctionForOptimization");
decide();
decide();
tellV8("OptimizeFunctionOnNextCall");
decide();
decide(() => tellV8("DeoptimizeFunction"));
await node.stop(0);
process.exit();
