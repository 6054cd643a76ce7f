import { randomUUID } from "node:crypto";
import { readdirSync } from "node:fs";
import { getRequestListener } from "@hono/node-server";
import { Hono } from "hono";
import { expect, onTestFinished, test } from "vitest";
import { FilesystemTransport } from "../../src/features/delegation/transports/filesystem.ts";
import { httpReceiver, httpTransport } from "../../src/features/delegation/transports/http.ts";
import { NadiTransport } from "../../src/features/delegation/transports/nadi.ts";
import { GuardedClient } from "../../src/platform/network/client.ts";
import { drain } from "../../src/services/outbox/transport.ts";
import { serveHttp } from "../support/http.ts";
import { makeProject } from "../support/project.ts";
import { transportContract } from "../support/transport-contract.ts";
import { serveGithub } from "./github.ts";

const to = "urn:faw:beta";

transportContract("filesystem", (receive) => {
  const root = makeProject().path("shared");
  const pump = () => drain(new FilesystemTransport(root, to), receive);
  return { transport: new FilesystemTransport(root, "urn:faw:alpha"), to, pump };
});

function guardedClient() {
  const client = new GuardedClient(() => ({ allow: [], timeoutMs: 20_000, maxBytes: 1e6 }));
  onTestFinished(() => client.close());
  return client;
}

transportContract("HTTP", async (receive) => {
  const app = new Hono().post("/", httpReceiver(receive)).onError((error, c) => c.text(error.code, error.status));
  const { url } = await serveHttp(getRequestListener(app.fetch));
  return { transport: httpTransport(guardedClient(), () => ({ url, operatorChosen: true })), to };
});

test("HTTP does not reach a private address that only the peer chose", async () => {
  const { url, requests } = await serveHttp((_, response) => response.end());
  const sent = httpTransport(guardedClient(), () => ({ url })).send({ id: randomUUID(), to, body: "{}" });
  await expect(sent).rejects.toMatchObject({ cause: { code: "address_refused" } });
  expect(requests).toEqual([]);
});

async function relay() {
  const [hub, project] = [await serveGithub(), makeProject()];
  const end = (address) =>
    new NadiTransport({
      ...hub.settings,
      address,
      nodeId: `urn:faw:${address}`,
      folder: project.path(address),
      route: (id) => id.slice(8),
    });
  return { hub, project, end };
}

transportContract("Nadi", async (receive) => {
  const { end } = await relay();
  return { transport: end("alpha"), to, pump: () => drain(end("beta"), receive) };
});

test("Nadi writes the relay's format, outlasts a conflict and refuses a reused id", async () => {
  const { hub, end } = await relay();
  const [id, path] = [randomUUID(), "nadi/alpha_to_beta.json"];
  hub.beforeWrite = () => hub.files.has(path) || hub.files.set(path, '["written meanwhile"]');
  await end("alpha").send({ id, to, body: "{}" });
  expect(JSON.parse(hub.files.get(path))).toEqual([
    "written meanwhile",
    {
      ...{ source: "alpha", target: "beta", operation: "faw.document", timestamp: 0, priority: 1, ttl_s: 7200, id },
      correlation_id: id,
      payload: {
        ...{ message_id: id, source_node_id: "urn:faw:alpha", destination_node_id: to, document: "e30" },
        ...{ media_type: "application/faw+json", encoding: "base64url", experimental: true },
        document_sha256: "sha256:44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a",
        created_at: expect.stringMatching(/Z$/),
      },
    },
  ]);
  await expect(end("alpha").send({ id, to, body: "[]" })).rejects.toThrow("another message");
});

test("Nadi passes over broken mailboxes and entries, and sets a bad payload aside", async () => {
  const { hub, project, end } = await relay();
  const [good, path] = [randomUUID(), "nadi/alpha_to_beta.json"];
  await end("alpha").send({ id: randomUUID(), to, body: "tampered" });
  await end("alpha").send({ id: good, to, body: "good" });
  const [first, second] = JSON.parse(hub.files.get(path));
  const broken = [null, { ...second, id: "../escape" }, { ...second, id: randomUUID(), source: "gamma" }];
  hub.files.set(path, JSON.stringify([...broken, { ...first, payload: { ...first.payload, document: "eA" } }, second]));
  hub.files.set("nadi/a_to_beta.json", "{");
  expect(await end("beta").poll()).toEqual([good]);
  expect(readdirSync(project.path("beta/failed"))).toContain(`${first.id}.nack`);
});
