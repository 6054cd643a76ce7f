import { expect, onTestFinished, test } from "vitest";
import { initdb, startPostgres } from "../support/postgres.ts";
import { makeProject, refusal } from "../support/project.ts";
import { addNode, config, contentOf, edit, files, openSocket, setData } from "./support.ts";

test.skipIf(!initdb)("two processes on one PostgreSQL database serve a graph as one node", async () => {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.remove());
  const project = makeProject({ config, files, env: { AMBIT_DATABASE_URL: await postgres.newDatabase() } });
  const both = await Promise.all([project.start(), project.start()]);
  const [a, b] = both;
  const { id } = await a.operator.call("create_graph", { name: "Plans" });
  await a.operator.call("share_graph", { id, brokerId: "ann", level: "write" });
  const { token } = await a.agent("ann");
  const [socket, witness] = [await openSocket(b, token), await openSocket(b, b.operator.token)];
  for (const each of [socket, witness])
    for (const channel of ["context", "presence"]) await each.ask("subscribe", { channel, contextId: id });
  await a.operator.call("set_graph_presence", { id });
  await socket.next(({ type }) => type === "presence_update");

  // Enough text for each process to compact what the other holds in memory.
  await edit(b.operator, id, addNode("a"));
  const write = async ({ operator }, side) => {
    for (let n = 0; n < 20; n++)
      await edit(operator, id, setData("a", { [`${side}-${n}`]: n, text: "x".repeat(9000) }));
  };
  await Promise.all(both.map(write));
  const content = await contentOf(a.operator, id);
  expect(Object.keys(content.nodes[0].data)).toHaveLength(41);
  expect(await contentOf(b.operator, id)).toEqual(content);
  await socket.next(({ payload }) => payload.change?.version === 41);

  await a.operator.call("share_graph", { id, brokerId: "ann", level: "none" });
  await edit(a.operator, id, addNode("after"));
  expect((await refusal(contentOf(b.as(token), id))).code).toBe("not_found");
  await witness.next(({ payload }) => payload.node?.id === "after");
  await socket.next(({ type }) => type === "error");
  const versions = socket.of("context_change").map(({ payload }) => payload.change.version);
  expect(versions).toEqual(Array.from({ length: 41 }, (_, n) => n + 1));
});
