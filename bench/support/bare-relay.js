// The ceiling for a gateway: it copies bytes between HTTP connections, and checks and records nothing.
import { createServer } from "node:http";
import { httpClient } from "./load.js";

const [port, upstream] = process.argv.slice(2);
const forward = httpClient(upstream);

createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
  let body = "";
  request.on("data", (chunk) => {
    body += chunk;
  });
  request.on("end", async () => {
    const { status, text } = await forward("/mcp", body);
    response.statusCode = status;
    response.setHeader("content-type", "application/json").end(text);
  });
}).listen(port, "127.0.0.1");
