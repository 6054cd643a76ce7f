// A webhook channel with a backlog: its receiver, on loopback, asks the node to wait.
import { once } from "node:events";
import { createServer } from "node:http";
import { prose } from "../support/prose.js";

export default {
  usual: 200,
  unit: "waiting messages",
  async project() {
    const receiver = createServer((_, response) => response.writeHead(429, { "retry-after": "3600" }).end());
    await once(receiver.listen(0, "127.0.0.1"), "listening");
    const hook = {
      type: "webhook",
      url: `http://127.0.0.1:${receiver.address().port}`,
      secret: `whsec_${btoa("a made-up key for the benchmark")}`,
    };
    const roles = { staff: { allow: ["@channels"] } };
    return { config: { channels: { hook }, roles, agents: { bench: { roles: ["staff"] } } } };
  },
  async seed({ size, agent }) {
    const send = (n) => agent.call("send_channel_message", { channel: "hook", text: prose(n, 3) });
    for (let from = 0; from < size; from += 50) await Promise.all(Array.from({ length: 50 }, (_, n) => send(from + n)));
  },
  actions: [
    {
      name: "send_channel_message",
      input: (n) => ({ channel: "hook", text: prose(n, 3) }),
      check: (sent) => sent.queued,
    },
    { name: "list_channels", as: "operator", check: ([{ waiting }]) => waiting >= 200 },
  ],
  commands: [{ args: ["channel", "list"] }],
  pages: [{ path: "/channels", shows: "hook" }],
};
