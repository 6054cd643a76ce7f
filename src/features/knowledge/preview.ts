import { z } from "zod";
import { type Call, defineAction } from "../../kernel/action.ts";
import { OPERATOR_READ } from "../../kernel/actions/common.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { Sources } from "../../services/sources/index.ts";

export const previewActions = (kernel: Kernel, sources: Sources) => [
  defineAction({
    ...OPERATOR_READ,
    name: "preview_search",
    description:
      "What search_sources would give a new run of an agent. No credential is issued and no run is labelled.",
    input: z.object({ agent: z.string().optional().describe("By default, yourself."), query: z.string().max(100_000) }),
    async run({ agent, query }, own) {
      if (agent === undefined) return { results: await sources.search(own, { query }) };
      const { id, cancellation, link, traceparent } = own;
      const caller = kernel.identity.preview(agent);
      const [ignore, refuse] = [
        (): void => {},
        () => Promise.reject(new AmbitError("forbidden", "A preview changes and calls nothing.")),
      ];
      const call: Call = {
        id,
        caller,
        cancellation,
        link,
        traceparent,
        holds: ignore,
        onRecord: ignore,
        annotate: ignore,
        settle: ignore,
        commit: refuse,
        nested: refuse,
      };
      return { results: await sources.search(call, { query }) };
    },
  }),
];
