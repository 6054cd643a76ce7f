import fc from "fast-check";
import { expect, test } from "vitest";
import { CARD_STATUSES, route, STATUSES, statusAfter } from "../../src/features/sessions/routing.ts";

const base = { status: "active", leadAgent: "ann", workerAgent: "bob", participants: {} };
const card = (role, status, hasNext = false) => ({
  status: statusAfter({ role, status }),
  latest: { kind: "card", seq: 2, role, status, hasNext },
});
const ruling = (nextOwner) => ({ latest: { kind: "ruling", seq: 3, nextOwner } });

test.each([
  ["archived", { status: "archived" }, "none", undefined],
  ["blocked", card("worker", "blocked"), "block", undefined],
  ["a question", card("lead", "needs_decision"), "decision", undefined],
  ["stopped by the node", { problem: { code: "no_card" } }, "decision", undefined],
  ["a ruling for the worker", ruling("worker"), "execute", "bob"],
  ["a ruling for the user", ruling("user"), "none", undefined],
  ["no cards", {}, "execute", "ann"],
  ["a claimed role", { participants: { cat: "lead" } }, "execute", "cat"],
  ["the lead's next action", card("lead", "in_progress", true), "execute", "bob"],
  ["the lead's own progress", card("lead", "in_progress"), "execute", "ann"],
  ["the worker's progress", card("worker", "in_progress", true), "execute", "bob"],
  ["the worker's done", card("worker", "done"), "review", "ann"],
  ["the lead's acceptance", card("lead", "done", true), "none", undefined],
])("routes %s", (_, state, intent, target) => {
  expect(route({ ...base, ...state })).toMatchObject({ intent, target });
});

test("an active session is always an agent's turn, and each card gives a new lock key", () => {
  const latest = fc.record({
    kind: fc.constant("card"),
    seq: fc.nat(),
    role: fc.constantFrom("lead", "worker", "coordinator"),
    status: fc.constantFrom(...CARD_STATUSES),
    hasNext: fc.boolean(),
  });
  const holds = (status, latest) => {
    const [now, next] = [latest, { ...latest, seq: latest.seq + 1 }].map((latest) =>
      route({ ...base, status, latest }),
    );
    return (now.target !== undefined) === (status === "active") && now.lockKey !== next.lockKey;
  };
  fc.assert(fc.property(fc.constantFrom(...STATUSES), latest, holds), { seed: 6 });
});
