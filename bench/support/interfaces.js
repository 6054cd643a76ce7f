// The ways in which users reach a node. Each turns one line of a scenario into `call(n)`, which checks its reply.
import { execFile, spawnSync } from "node:child_process";
import { promisify } from "node:util";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { chromium } from "playwright-core";
import { AmbitClient } from "../../dist/client.js";
import { httpClient } from "./load.js";
import { CLI } from "./processes.js";

const CHROMIUM = spawnSync("which", ["chromium"], { encoding: "utf8" }).stdout.trim();

/** A scenario gives each value either as it is or as a function. */
const resolved = (value, ...args) => (typeof value === "function" ? value(...args) : value);

async function mcpClient(transport) {
  const client = new Client({ name: "bench", version: "1" });
  await client.connect(transport);
  return client;
}

async function callTool(client, name, input) {
  const reply = await client.callTool({ name, arguments: input });
  if (reply.isError) throw new Error(`${name}: ${reply.content[0].text.slice(0, 300)}`);
  return reply;
}

/** Connects the agent `bench` and the operator to a node, in every way. `state` is what the scenario's seed gave. */
export async function openInterfaces(node, token, state) {
  const operatorToken = (await node.operator.call("issue_token", { parent: "operator" })).token;
  const tokens = { agent: token, operator: operatorToken };
  const headersOf = (as) => (tokens[as] ? { authorization: `Bearer ${tokens[as]}` } : {});
  const request = httpClient(node.url);
  const place = { cwd: node.folder, env: node.env };
  const overHttp = await mcpClient(
    new StreamableHTTPClientTransport(new URL("/mcp", node.url), { requestInit: { headers: headersOf("agent") } }),
  );
  const overStdio = await mcpClient(
    new StdioClientTransport({ command: process.execPath, args: [CLI, "mcp", "--agent", "bench"], ...place }),
  );
  let browser;

  async function http(path, body, as) {
    const { status, text } = await request(path, body, headersOf(as));
    if (status >= 300) throw new Error(`${path}: ${status} ${text.slice(0, 300)}`);
    return text;
  }
  const cli = async (args) =>
    (await promisify(execFile)(process.execPath, [CLI, ...args], { ...place, maxBuffer: 2 ** 30 })).stdout;

  return {
    /** One call for each interface that can carry the action. MCP serves agents only. */
    action({ name, input = {}, check = () => true, as = "agent" }) {
      const client = new AmbitClient({ url: node.url, token: tokens[as] });
      const checked = (send) => async (n) => {
        const result = await send(resolved(input, n, state));
        if (!check(result, state)) throw new Error(`Wrong result of ${name}: ${JSON.stringify(result)?.slice(0, 300)}`);
      };
      // MCP may show a result as text for a model to read, so only a refusal counts as wrong there.
      const overMcp = (mcp) => as === "agent" && ((n) => callTool(mcp, name, resolved(input, n, state)));
      const asAgent = as === "agent" ? ["--as", "bench"] : [];
      return {
        REST: checked(async (body) => JSON.parse(await http(`/api/actions/${name}`, body, as)).result),
        client: checked((body) => client.call(name, body)),
        "MCP HTTP": overMcp(overHttp),
        "MCP stdio": overMcp(overStdio),
        command: checked(async (body) =>
          JSON.parse(await cli(["call", name, JSON.stringify(body), "--json", ...asAgent])),
        ),
      };
    },
    command: ({ args }) => ({ command: (n) => cli(resolved(args, n, state)) }),
    route: ({ path, body, as = "agent" }) => ({
      REST: (n) => http(resolved(path, n, state), resolved(body, n, state), as),
    }),
    /** From a page load, with the scripts cached, until its data shows. */
    async page({ path, shows }) {
      if (!CHROMIUM) {
        console.log(`Skipped the console's ${resolved(path, 0, state)}: Chromium is absent.`);
        return {};
      }
      browser ??= await chromium.launch({ executablePath: CHROMIUM });
      const page = await browser.newPage();
      await page.goto((await node.operator.call("create_console_link")).url);
      await page.getByText("Live", { exact: true }).waitFor();
      await page.goto("about:blank");
      return {
        async console(n) {
          await page.goto(`${node.url}/console${resolved(path, n, state)}`, { waitUntil: "commit" });
          const showsText = (text) => document.body?.textContent.includes(text);
          await page.waitForFunction(showsText, resolved(shows, state));
        },
      };
    },
    close: () => Promise.all([overHttp.close(), overStdio.close(), browser?.close()]),
  };
}

/** What a line of a scenario is called in the table. */
export function titleOf({ title, name, args, path }, state) {
  const words = args && resolved(args, 0, state).filter((word) => /^-{0,2}[a-z][a-z-]*$/.test(word));
  return (title ?? name ?? (words ? `ambit ${words.join(" ")}` : resolved(path, 0, state))).slice(0, 36);
}
