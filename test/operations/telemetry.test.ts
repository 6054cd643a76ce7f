import { json } from "node:stream/consumers";
import { expect, test } from "vitest";
import { demoFeature } from "../support/demo-feature.ts";
import { serveHttp } from "../support/http.ts";
import { fixtureServer, mcpOverHttp, textOf } from "../support/mcp.ts";
import { refusal, startProject } from "../support/project.ts";

const access = {
  roles: { staff: { allow: ["@demo", "s__*"] }, scraper: { allow: ["@monitoring"] } },
  agents: { coder: { roles: ["staff"] }, prometheus: { roles: ["scraper"] } },
};

test("metrics go to those who are granted them, with no label that a caller chose", async () => {
  const node = await startProject({ config: { ...access, telemetry: { metrics: true } }, ...demoFeature() });
  const coder = await node.agent("coder");
  await coder.call("spend", { usd: 1, actual: 0.5 });
  await refusal(coder.call('made"up'));
  expect((await coder.http("/metrics")).status).toBe(404);
  const text = await (await (await node.agent("prometheus")).http("/metrics")).text();
  expect(text).toContain('ambit_calls_total{agent="coder",action="spend",outcome="succeeded"} 1');
  expect(text).toContain('ambit_spend_total{agent="coder",meter="usd"} 0.5');
  expect(text).not.toContain("made");
});

test("a trace carries from an MCP client through nested calls to the upstream server", async () => {
  const spans = [];
  const collector = await serveHttp(async (request, response) => {
    spans.push(
      ...(await json(request)).resourceSpans.flatMap(({ scopeSpans }) => scopeSpans.flatMap((scope) => scope.spans)),
    );
    response.end("{}");
  });
  const config = {
    ...access,
    mcpServers: { s: fixtureServer() },
    telemetry: { traces: { url: `${collector.url}/v1/traces` } },
  };
  const node = await startProject({ config, ...demoFeature() });
  const client = await mcpOverHttp(await node.agent("coder"));
  const [traceId, clientSpan] = ["1".repeat(32), "2".repeat(16)];
  const result = await client.callTool({
    name: "relay",
    arguments: { to: "s__meta" },
    _meta: { traceparent: `00-${traceId}-${clientSpan}-01` },
  });
  await node.stop();
  const [outer, inner] = ["relay", "s__meta"].map((name) => spans.find((span) => span.name === name));
  expect(outer).toMatchObject({ traceId, parentSpanId: clientSpan });
  expect(inner).toMatchObject({ traceId, parentSpanId: outer.spanId });
  expect(textOf(result)).toContain(`00-${traceId}-${inner.spanId}-01`);
});
