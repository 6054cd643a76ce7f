/** What a context graph and a trace must look like. Unknown fields are allowed throughout. */
import { z } from "zod";
import type { AgentType } from "../../kernel/identity/agent-types.ts";
import { agentTypeId, expand, localName } from "../../protocols/acg.ts";
import { shapeFor } from "./shapes.ts";

const [text, uri, time] = [z.string(), z.url(), z.iso.datetime({ offset: true })];
const did = text.regex(/^did:[a-z0-9]+:.+$/);
const list = <T extends z.ZodRawShape>(shape: T) => z.array(z.object(shape));
const ldContext = z.union([uri, z.array(z.unknown()).min(1)]);
const share = z.number().min(0).max(1).optional();

const affordances = list({
  id: text,
  rel: text,
  actionType: text,
  target: z.object({
    type: text,
    href: uri.optional(),
    method: z.enum(["GET", "POST", "PUT", "DELETE", "PATCH"]).optional(),
  }),
  params: z.object({ shaclRef: uri.optional() }).optional(),
  enabled: z.boolean().optional(),
  causalSemantics: z
    .object({ interventionLabel: text, outcomeVariables: z.array(text), causalModelRef: uri })
    .optional(),
  usageSemantics: z.object({ stability: share, drift: share, polysemy: share }).optional(),
  mcpMapping: z.object({ toolName: text, description: text }).optional(),
});

export const contextGraphSchema = z.object({
  "@context": ldContext,
  id: uri,
  agentDID: did,
  agentType: text.optional(),
  timestamp: time,
  expiresAt: time.optional(),
  affordances,
  verifiedCredentials: list({ id: uri, type: z.array(text), issuer: text, validUntil: time }).optional(),
  constraints: list({
    type: z.union([text, z.array(text)]),
    rule: text,
    enforcementLevel: z.enum(["strict", "advisory", "audit-only"]).optional(),
  }).optional(),
  hypergraph: z
    .object({
      nodes: list({ id: text }),
      hyperedges: list({ id: text, connects: z.array(text).min(2), affordanceRef: text.optional() }),
    })
    .optional(),
  category: z
    .object({
      objects: list({ id: text }).optional(),
      morphisms: list({
        id: text,
        domain: z.array(text).min(1),
        codomain: z.array(text).min(1),
        affordanceRef: text.optional(),
      }).optional(),
      composition: list({ of: z.array(text).min(2), composite: text }).optional(),
    })
    .optional(),
});

const traceSchema = z.object({
  "@context": ldContext,
  id: uri,
  type: z.array(text),
  wasAssociatedWith: z.object({ agentDID: did, agentType: text }),
  used: z.object({
    affordance: z.object({ id: text, rel: text, actionType: text }),
    parameters: z.object({}).optional(),
  }),
  generated: z.object({ outcome: z.object({ status: z.enum(["success", "failure", "partial", "pending"]) }) }),
  startedAtTime: time,
  endedAtTime: time,
  policyEvaluations: list({ result: z.enum(["permit", "deny", "escalate"]) }).optional(),
});

const spellings = (name: string): string[] => [name, `aat:${name}`, expand(`aat:${name}`)];

/** Either the context is another type's, or it does not offer the action. */
function safetySchema({ name }: AgentType, action: string): unknown {
  const isOfType = {
    type: "object",
    required: ["agentType"],
    properties: { agentType: { enum: spellings(localName(agentTypeId(name))) } },
  };
  const items = { type: "object", properties: { actionType: { not: { enum: spellings(action) } } } };
  return {
    errorMessage: `It offers ${action}, which the type ${name} forbids`,
    anyOf: [{ not: isOfType }, { type: "object", properties: { affordances: { type: "array", items } } }],
  };
}

/** Turtle, without prefixes. */
export function documentShapes(types: Iterable<AgentType>): string[] {
  const json = (schema: z.ZodType): unknown => z.toJSONSchema(schema, { io: "input" });
  return [
    shapeFor(expand("acg:ContextGraphShape"), json(contextGraphSchema), "acg:ContextGraph"),
    shapeFor(expand("acg:TraceShape"), json(traceSchema), "prov:Activity"),
    ...[...types].flatMap((type) =>
      type.forbidden.map((action) =>
        shapeFor(
          expand(`${agentTypeId(type.name)}Forbids${action}Shape`),
          safetySchema(type, action),
          "acg:ContextGraph",
        ),
      ),
    ),
  ];
}
