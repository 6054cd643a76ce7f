// LangGraph.js with its SQLite checkpointer and default settings. For each line of input it runs 1,000 no-op tasks,
// ten wide, and prints the rate. Building the graph is not timed.
import { createInterface } from "node:readline";
import { Annotation, END, START, StateGraph } from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";

const [SIZE, WIDTH] = [1000, 10];
const [form, file] = process.argv.slice(2);
const builder = new StateGraph(Annotation.Root({ done: Annotation({ reducer: (a, b) => a + b, default: () => 0 }) }));
const layer = (number) => Array.from({ length: WIDTH }, (_, lane) => `t${number * WIDTH + lane}`);
const task = async () => ({ done: 1 });

if (form === "same") {
  for (let number = 0; number < SIZE / WIDTH; number++) {
    for (const name of layer(number)) builder.addNode(name, task).addEdge(number ? layer(number - 1) : START, name);
  }
} else {
  builder.addNode("join", () => ({})).addEdge(START, "join");
  for (const name of layer(0)) builder.addNode(name, task).addEdge(name, "join");
  builder.addConditionalEdges("join", ({ done }) => (done < SIZE ? layer(0) : END));
}
const graph = builder.compile({ checkpointer: SqliteSaver.fromConnString(file) });

for await (const _ of createInterface(process.stdin)) {
  const began = performance.now();
  const { done } = await graph.invoke({}, { configurable: { thread_id: String(began) }, recursionLimit: SIZE });
  if (done !== SIZE) throw new Error(`LangGraph.js did ${done} tasks.`);
  console.log(SIZE / ((performance.now() - began) / 1000));
}
