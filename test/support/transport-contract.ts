import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { AmbitError } from "../../src/protocols/problem.ts";

/**
 * What every transport must do. `connect(receive)` wires a sender to a receiver, and gives `{ transport, to, pump }`.
 * `pump` hands whatever waits to `receive`; a transport that pushes leaves it out.
 */
export function transportContract(name, connect) {
  async function link(judge = () => {}) {
    const received = [];
    const { transport, to, pump } = await connect(async (bytes) => {
      judge(bytes.toString());
      received.push(bytes.toString());
    });
    const send = (body, id = randomUUID()) => transport.send({ id, to, body });
    return { received, send, pump: async () => pump?.() };
  }

  describe(`the ${name} transport`, () => {
    test("carries the exact text, and not again once it is taken", async () => {
      const { received, send, pump } = await link();
      const bodies = ['{ "a" :\r\n"é😀\u2028" }', "not JSON\0", "x".repeat(1_500_000)];
      for (const body of bodies) await send(body);
      await pump();
      await pump();
      expect(received.toSorted()).toEqual(bodies.toSorted());
    });

    test("loses none of many sends at once", async () => {
      const { received, send, pump } = await link();
      const bodies = Array.from({ length: 12 }, (_, n) => `message ${n}`);
      await Promise.all(bodies.map((body) => send(body)));
      await pump();
      expect(received.toSorted()).toEqual(bodies.toSorted());
    });

    test("takes a send that is repeated under its id", async () => {
      const { received, send, pump } = await link();
      const id = randomUUID();
      await send("again", id);
      await send("again", id);
      await pump();
      expect([...new Set(received)]).toEqual(["again"]);
    });

    test("lets a refused message hold up no other, and does not bring it back", async () => {
      let refusals = 0;
      const { received, send, pump } = await link((body) => {
        if (body === "bad") throw new AmbitError("parse.invalid_json", `Refusal ${++refusals}`);
      });
      await send("bad", "00000000-0000-4000-8000-000000000000").catch(() => {});
      await send("good");
      await pump();
      await pump();
      expect({ received, refusals }).toEqual({ received: ["good"], refusals: 1 });
    });

    test("keeps a message that could not be taken, or tells its sender", async () => {
      let down = true;
      const { received, send, pump } = await link(() => {
        if (down) throw new AmbitError("unavailable", "Not now.");
      });
      const id = randomUUID();
      const failure = await send("precious", id).then(
        () => undefined,
        (error) => error,
      );
      await pump();
      down = false;
      expect(failure?.constructor.name).not.toBe("GiveUp");
      if (failure) await send("precious", id);
      await pump();
      expect(received).toEqual(["precious"]);
    });
  });
}
