// The least that an MCP server can be. With a port it speaks HTTP; without, standard streams.
import { createServer } from "node:http";
import { createInterface } from "node:readline";

const inputSchema = {
  type: "object",
  properties: { text: { type: "string" }, bytes: { type: "number" } },
  required: ["text"],
};
const FILLER = 'const line = "of a file, with quotes";\n';

const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "echo", version: "1" },
  }),
  "tools/list": () => ({
    tools: [
      { name: "echo", inputSchema },
      { name: "peek", inputSchema, annotations: { readOnlyHint: true } },
    ],
  }),
  "tools/call": ({ arguments: { text, bytes = 0 } }) => ({
    content: [{ type: "text", text: text.padEnd(bytes, FILLER) }],
  }),
};

function answer(line) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) return "";
  const body = methods[method]
    ? { result: methods[method](params) }
    : { error: { code: -32601, message: "Method not found" } };
  return `${JSON.stringify({ jsonrpc: "2.0", id, ...body })}\n`;
}

if (process.argv[2]) {
  createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
    let body = "";
    request.on("data", (chunk) => {
      body += chunk;
    });
    request.on("end", () => {
      if (request.method !== "POST") return response.writeHead(405).end();
      const text = answer(body);
      response.statusCode = text ? 200 : 202;
      response.setHeader("content-type", "application/json").end(text);
    });
  }).listen(process.argv[2], "127.0.0.1");
} else {
  createInterface(process.stdin).on("line", (line) => process.stdout.write(answer(line)));
}
