import { describe, expect, onTestFinished, test } from "vitest";
import { mayConnect, parseAllowance } from "../../src/platform/network/addresses.ts";
import { GuardedClient } from "../../src/platform/network/client.ts";
import { serveHttp } from "../support/http.ts";
import { refusal } from "../support/project.ts";

describe("the address rules", () => {
  const may = (address, entries = [], { host = address, port = 80 } = {}) =>
    mayConnect({ host, address, port }, entries.map(parseAllowance));

  test.each(
    `0.0.0.0 127.0.0.1 127.9.9.9 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 192.0.0.8 198.18.0.1 224.0.0.1
     240.0.0.1 255.255.255.255 :: ::1 fe80::1 fd00::1 fec0::1 ff02::1 ::ffff:127.0.0.1 ::ffff:a00:1 ::7f00:1
     64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1 2001:db8::1 not-an-address`.split(/\s+/),
  )("refuse %s", (address) => expect(may(address)).toBe(false));

  test.each(["93.184.216.34", "172.32.0.1", "2606:2800:220:1::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"])(
    "let %s through",
    (address) => expect(may(address)).toBe(true),
  );

  test("allow what the operator listed, and no more", () => {
    expect(may("10.1.2.3", ["10.0.0.0/8"])).toBe(true);
    expect(may("::ffff:10.1.2.3", ["fd00::/8", "10.1.2.3"])).toBe(true);
    expect(may("10.1.2.4", ["10.1.2.3"])).toBe(false);
    expect(may("::1", ["[::1]:80"])).toBe(true);
    expect(may("::1", ["[::1]:81"])).toBe(false);
    expect(may("10.0.0.1", ["Wiki.corp"], { host: "wiki.corp." })).toBe(true);
    expect(may("10.0.0.1", ["wiki.corp"], { host: "other.wiki.corp" })).toBe(false);
  });

  test.each(["http://wiki.corp", "*", "10.0.0.0/33", "10.0.0", "wiki:0", "wiki:70000", "a b"])(
    "do not take %s as an entry",
    (entry) => expect(parseAllowance(entry)).toBeUndefined(),
  );
});

describe("the guarded client", () => {
  function client(allow = []) {
    const policy = { allow, timeoutMs: 20_000, maxBytes: 1000 };
    const guarded = new GuardedClient(() => policy);
    onTestFinished(() => guarded.close());
    return Object.assign(guarded, { policy });
  }
  const hello = () => serveHttp((_, response) => response.end("hello"));
  const redirectTo = (location) => serveHttp((_, response) => response.writeHead(307, { location }).end());
  const codeOf = async (call) => (await refusal(call)).code;

  test("refuses loopback however it is spelt, before connecting", async () => {
    const { port, requests } = await hello();
    for (const host of ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"]) {
      expect(await codeOf(client().request(`http://${host}:${port}/`))).toBe("address_refused");
    }
    expect(requests).toEqual([]);
  });

  test("reaches a listed address until it is taken off the list", async () => {
    const { url, host, port } = await hello();
    const guarded = client([host]);
    expect(String((await guarded.request(url)).body)).toBe("hello");
    expect(await (await guarded.fetcher()(`http://localhost:${port}`)).text()).toBe("hello");
    guarded.policy.allow = [];
    expect(await codeOf(guarded.request(url))).toBe("address_refused");
  });

  test("checks each redirect, and shares no socket with a request that the operator chose", async () => {
    const inner = await hello();
    const outer = await redirectTo(inner.url);
    const guarded = client([outer.host]);
    expect((await guarded.request(inner.url, { operatorChosen: true })).status).toBe(200);
    expect(await codeOf(guarded.request(outer.url))).toBe("address_refused");
    expect(await codeOf(guarded.request(outer.url, { operatorChosen: true }))).toBe("address_refused");
    expect(inner.requests).toHaveLength(1);
  });

  test("keeps credentials from another origin, and ends a redirect loop", async () => {
    const inner = await hello();
    const [outer, loop] = [await redirectTo(inner.url), await redirectTo("/")];
    const guarded = client([inner.host, outer.host, loop.host]);
    await guarded.request(outer.url, { headers: { "x-api-key": "made-up", accept: "text/plain" } });
    expect(inner.requests[0].headers).toMatchObject({ accept: "text/plain" });
    expect(inner.requests[0].headers["x-api-key"]).toBeUndefined();
    expect(await codeOf(guarded.request(loop.url))).toBe("too_many_redirects");
  });

  test("stops at the size and time limits, and takes only web URLs", async () => {
    const { url, host } = await serveHttp((request, response) =>
      response.write("x".repeat(request.url === "/large" ? 2000 : 1)),
    );
    const guarded = client([host]);
    expect(await codeOf(guarded.request(`${url}/large`))).toBe("response_too_large");
    expect(await codeOf(guarded.request(url, { timeoutMs: 50 }))).toBe("timeout");
    expect(await codeOf(guarded.request(url, { signal: AbortSignal.abort() }))).toBe("cancelled");
    expect(await codeOf(guarded.request("data:text/plain,x"))).toBe("invalid_url");
  });
});
