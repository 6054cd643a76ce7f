// The reference filesystem server, ten times over at the large size, with files of 4 KB to 1 MB.
import { join } from "node:path";
import { ROOT } from "../support/processes.js";

const FILESYSTEM = join(ROOT, "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");
const code = (bytes) => "".padEnd(bytes, 'export const greeting = (name) => "Grüße, " + name; // 挨拶\n');
const textOf = (result) => result.content[0].text;

export default {
  usual: 1,
  unit: "servers of 14 tools, and as many times 100 KB in the long file",
  project: ({ size }) => ({
    config: {
      mcpServers: Object.fromEntries(
        Array.from({ length: size }, (_, n) => [`files${n}`, { command: process.execPath, args: [FILESYSTEM, "src"] }]),
      ),
      roles: { staff: { allow: ["files*"] } },
      agents: { bench: { roles: ["staff"] } },
    },
    files: { "src/short.js": code(4_000), "src/long.js": code(size * 100_000) },
  }),
  seed: ({ node }) => ({ at: (name) => join(node.folder, "src", name) }),
  actions: [
    ...["short", "long"].map((name) => ({
      title: `read a ${name} file`,
      name: "files0__read_text_file",
      input: (_, { at }) => ({ path: at(`${name}.js`) }),
      check: (result) => textOf(result).startsWith("export const greeting"),
    })),
    {
      title: "write 20 KB",
      name: "files0__write_file",
      input: (n, { at }) => ({ path: at(`${n}.js`), content: code(20_000) }),
      check: (result) => textOf(result).startsWith("Successfully"),
    },
    { name: "whoami", check: (result) => result.roles.includes("staff") },
  ],
  commands: [{ args: ["doctor"] }],
  routes: [{ path: "/openapi.json" }],
  pages: [{ path: "/servers", shows: "files0" }],
};
