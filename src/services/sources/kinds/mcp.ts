import { z } from "zod";
import { AmbitError } from "../../../protocols/problem.ts";
import { defineSourceKind } from "../kind.ts";

const resource = z.object({ contents: z.array(z.object({ text: z.string().optional() })) });

/** One resource of an upstream server, read through the gateway as the caller. Its one document is `content`. */
export const mcpKind = defineSourceKind({
  kind: "mcp",
  options: z.object({ server: z.string().min(1), uri: z.string().min(1) }),
  open: ({ server, uri }) => ({
    remote: true,
    async documents(call) {
      const action = `${server}__resource:read`;
      const result = await call.nested(action, { uri }).catch((error: unknown) => {
        if (!(error instanceof AmbitError) || error.code !== "unknown_action") throw error;
        throw new AmbitError("unavailable", `This source needs its server running, and a role that allows ${action}.`);
      });
      const parts = resource.parse(result).contents.flatMap(({ text }) => text ?? []);
      return [{ path: "content", text: parts.join("\n\n") }];
    },
  }),
});
