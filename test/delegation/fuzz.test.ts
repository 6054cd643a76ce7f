import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { test } from "vitest";
import { checkerFor, seeds } from "./fuzz/subject.ts";

const messages = seeds();
const check = checkerFor(messages);
const found = join(import.meta.dirname, "fuzz/found");

test.each(existsSync(found) ? readdirSync(found) : [])("what the fuzzer found: %s", (name) =>
  check(readFileSync(join(found, name))),
);

test("a changed message gets a code, and is never taken for a genuine one", () => {
  const edit = fc.tuple(
    fc.noBias(fc.nat(3000)),
    fc.nat(4),
    fc.oneof(fc.uint8Array({ maxLength: 3 }), fc.constantFrom(...'"\\{}[],:0-e9').map(Buffer.from)),
  );
  const edited = (message, [position, removed, added]) => {
    const [bytes, at] = [Buffer.from(message), position % message.length];
    check(Buffer.concat([bytes.subarray(0, at), added, bytes.subarray(at + removed)]));
  };
  fc.assert(fc.property(fc.constantFrom(...messages), edit, edited), { seed: 3, numRuns: 1000 });
});
