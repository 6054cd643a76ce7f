import { readFileSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import {
  codeOf,
  ERAS,
  everythingServer,
  filesystemServer,
  fixtureServer,
  mcpOverHttp,
  mcpOverStdio,
  textOf,
} from "../support/mcp.ts";
import { makeProject } from "../support/project.ts";

const cleanUps = [];
let node;

beforeAll(async () => {
  const project = makeProject({ files: { "src/a.txt": "hello" }, cleanUp: (step) => cleanUps.push(step) });
  project.configure({
    mcpServers: {
      everything: everythingServer(),
      files: filesystemServer("./src"),
      fixture: fixtureServer({ CALLS_FILE: project.path("calls") }),
    },
    roles: {
      staff: {
        allow: ["everything__*", "files__read_*", "fixture__*"],
        ask: ["files__write_*"],
        deny: ["everything__prompt:args-*"],
      },
      guest: { allow: ["everything__echo"] },
    },
    agents: { coder: { roles: ["staff"] }, guest: { roles: ["guest"] }, seeker: { roles: ["staff"], tools: "search" } },
  });
  node = await project.start();
});
afterAll(() => Promise.all(cleanUps.map((step) => step())));

const cases = ERAS.flatMap((era) => ["HTTP", "stdio"].map((transport) => [era, transport]));

describe.each(cases)("the official client in the %s era over %s", (era, transport) => {
  const connect = async (agent, options = {}) =>
    transport === "HTTP"
      ? mcpOverHttp(await node.agent(agent), { era, ...options })
      : mcpOverStdio(node.project, agent, { era, ...options });

  test("makes allowed, refused and held calls", async () => {
    const client = await connect("coder");
    const names = await client.names();
    expect(names).toEqual(
      expect.arrayContaining(["everything__echo", "files__read_text_file", "files__write_file", "whoami"]),
    );
    expect(names).not.toContain("files__move_file");
    expect(textOf(await client.call("everything__get-sum", { a: 1, b: 2 }))).toContain("3");
    expect(textOf(await client.call("files__read_text_file", { path: node.project.path("src/a.txt") }))).toBe("hello");
    expect((await client.call("whoami")).structuredContent).toMatchObject({
      name: "coder",
      did: expect.stringMatching(/^did:key:z6Mk/),
    });
    expect(await client.call("files__move_file", { source: "a", destination: "b" })).toMatchObject({ isError: true });
    expect(codeOf(await client.call("files__read_text_file", { path: 7 }))).toBe("invalid_input");

    const notices = [];
    const path = node.project.path(`src/${era}${transport}.txt`);
    const held = client.call(
      "files__write_file",
      { path, content: "approved" },
      { onprogress: ({ message }) => notices.push(message) },
    );
    await expect.poll(() => notices).toEqual([expect.stringContaining("Waiting for a person")]);
    const [{ id }] = await node.operator.call("list_inbox");
    await node.operator.call("approve", { id });
    expect((await held).isError).toBeFalsy();
    expect(readFileSync(path, "utf8")).toBe("approved");
  });

  test("gets resources, templates, prompts and completions under role rules", async () => {
    const [coder, guest] = [await connect("coder"), await connect("guest")];
    const [{ uri }] = (await coder.listResources()).resources;
    expect((await coder.readResource({ uri })).contents[0].uri).toBe(uri);
    const [{ uriTemplate }] = (await coder.listResourceTemplates()).resourceTemplates;
    expect((await coder.readResource({ uri: uriTemplate.replace(/\{.*\}/, "3") })).contents[0].text).toContain("3");
    const prompts = (await coder.listPrompts()).prompts.map(({ name }) => name);
    expect(prompts).toContain("everything__simple-prompt");
    expect(prompts).not.toContain("everything__args-prompt");
    expect((await coder.getPrompt({ name: "everything__simple-prompt" })).messages).toHaveLength(1);
    const completion = {
      ref: { type: "ref/prompt", name: "everything__completable-prompt" },
      argument: { name: "department", value: "Eng" },
    };
    expect((await coder.complete(completion)).completion.values).toEqual(["Engineering"]);

    expect((await guest.listResources()).resources).toEqual([]);
    expect((await guest.listPrompts()).prompts).toEqual([]);
    await expect(coder.getPrompt({ name: "everything__args-prompt", arguments: { city: "x" } })).rejects.toThrow(
      /not found/i,
    );
    for (const refused of [() => guest.readResource({ uri }), () => guest.complete(completion)])
      await expect(refused()).rejects.toThrow(/not found/i);
  });

  test("progress, elicitation and cancellation reach the right caller only", async () => {
    const connectAs = (name) => {
      const asked = [];
      const prepare = (client) =>
        client.setRequestHandler("elicitation/create", ({ params }) => {
          asked.push(params.message);
          return { action: "accept", content: { name } };
        });
      return connect("coder", { capabilities: { elicitation: {} }, prepare }).then((client) =>
        Object.assign(client, { asked }),
      );
    };
    const [first, second] = [await connectAs("first"), await connectAs("second")];
    const heard = [[], []];
    // The calls end only once their progress is heard: the client drops a notice that it reads together with the result.
    const stepped = node.project.path(`stepped-${era}-${transport}`);
    const stepping = [first, second].map((client, n) =>
      client.call(
        "fixture__steps",
        { label: `${n}`, file: stepped },
        { onprogress: ({ message }) => heard[n].push(message) },
      ),
    );
    await expect.poll(() => heard.flat()).toHaveLength(4);
    writeFileSync(stepped, "");
    await Promise.all(stepping);
    expect(heard).toEqual([
      ["0", "0"],
      ["1", "1"],
    ]);

    const calls = () => readFileSync(node.project.path("calls"), "utf8").trim().split("\n");
    const file = node.project.path(`release-${era}-${transport}`);
    const busy = second.call("fixture__until", { file });
    await expect.poll(() => calls().at(-1)).toBe("until");
    const answer = first.call("fixture__elicit", { message: "Who?" });
    await expect.poll(() => calls().at(-1)).toBe("elicit");
    node.project.write(`release-${era}-${transport}`, "");
    await busy;
    expect(JSON.parse(textOf(await answer))).toEqual({ action: "accept", content: { name: "first" } });
    expect([first.asked, second.asked]).toEqual([["Who?"], []]);
    expect(calls().slice(-2)).toEqual(["until", "elicit"]);

    const leaving = new AbortController();
    const long = first.call(
      "everything__trigger-long-running-operation",
      { duration: 60, steps: 6000 },
      { signal: leaving.signal, onprogress: () => leaving.abort() },
    );
    await expect(long).rejects.toThrow();
    await expect
      .poll(async () => (await node.operator.call("list_log", { limit: 1 }))[0])
      .toMatchObject({ code: "cancelled" });
  });
});

test("find_tools and call_tool stand in for a long list, behind the same gate", async () => {
  const client = await mcpOverHttp(await node.agent("seeker"));
  expect(await client.names()).toEqual(["await_approval", "call_tool", "find_tools", "whoami"]);
  const { tools } = (await client.call("find_tools", { query: "sum of numbers" })).structuredContent;
  expect(tools[0].name).toBe("everything__get-sum");
  expect(JSON.stringify(await client.call("find_tools", { query: "move file" }))).not.toContain("files__move_file");
  expect(textOf(await client.call("call_tool", { name: tools[0].name, arguments: { a: 2, b: 5 } }))).toContain("7");
  for (const name of ["files__move_file", "approve"])
    expect(codeOf(await client.call("call_tool", { name }))).toBe("unknown_action");
});
