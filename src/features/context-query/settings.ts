import { z } from "zod";
import { coreSettings } from "../../kernel/config/core.ts";
import { defineSettings, named, stringList } from "../../kernel/config/settings.ts";
import { DENIAL_MODES, KNOWLEDGE_TYPES } from "../../protocols/gcp/terms.ts";
import { sourceSettings } from "../../services/sources/index.ts";

const filter = z.strictObject({
  field: z.string().min(1),
  operation: z.enum(["include", "exclude", "transform"]),
  value: z.unknown().optional(),
  except: stringList.describe("Roles for which this filter does not apply."),
});

const knowledge = z.strictObject({
  source: z.string(),
  readableByRoles: stringList.describe("Roles that may query it here, besides the source's own readers."),
  requiredCapabilities: stringList.describe("What those roles need as well."),
  denialMode: z.enum(DENIAL_MODES).default("error"),
  fallbackAllowed: z.boolean().default(false),
  filters: z.array(filter).default([]),
  delegate: z
    .strictObject({
      action: z.string().min(1),
      as: z.string().optional().describe("The agent that runs it. By default the caller does."),
      input: z.record(z.string(), z.unknown()).default({}),
      taskField: z.string().min(1).optional().describe("The input field that takes the task's text."),
    })
    .optional(),
  knowledgeType: z.enum(KNOWLEDGE_TYPES).default("documents"),
  tags: stringList,
  maxQueryLength: z.int().positive().default(10_000),
});

export type KnowledgeEntry = z.output<typeof knowledge>;

/** How a source that is not published is queried: by its readers alone. */
export const unpublished = (source: string): KnowledgeEntry => knowledge.parse({ source });

export const querySettings = defineSettings(
  {
    contextQuery: z
      .strictObject({
        nodeId: z.string().min(1).optional().describe("By default node:<name>."),
        capabilities: named(stringList).describe("The roles that hold each capability, such as cap:delegate-task."),
        knowledge: named(knowledge).describe("Published views of sources. Every caller may learn that they exist."),
      })
      .prefault({}),
  },
  {
    validate({ contextQuery: { capabilities, knowledge } }, validation) {
      const { sources } = validation.read(sourceSettings);
      const { agents } = validation.read(coreSettings);
      for (const [id, roles] of Object.entries(capabilities))
        validation.knownRoles(["contextQuery", "capabilities", id], roles);
      for (const [name, entry] of Object.entries(knowledge)) {
        const at = ["contextQuery", "knowledge", name];
        validation.known([...at, "source"], "source", entry.source, Object.keys(sources));
        validation.knownRoles([...at, "readableByRoles"], entry.readableByRoles);
        for (const [index, { except }] of entry.filters.entries())
          validation.knownRoles([...at, "filters", index, "except"], except);
        for (const [index, id] of entry.requiredCapabilities.entries())
          validation.known([...at, "requiredCapabilities", index], "capability", id, Object.keys(capabilities));
        if (entry.delegate?.as)
          validation.known([...at, "delegate", "as"], "agent", entry.delegate.as, Object.keys(agents));
        if (entry.denialMode === "fallback-if-allowed" && entry.fallbackAllowed && !entry.delegate)
          validation.problem(
            [...at, "fallbackAllowed"],
            "A fallback needs a delegate: the action that answers instead.",
          );
        const direct = entry.readableByRoles.find((role) => sources[entry.source]?.readers.includes(role));
        if (direct && entry.filters.length + entry.requiredCapabilities.length > 0) {
          const message = `"${direct}" is a reader of the whole source, so nothing here can hold it back. Take it out of one list.`;
          validation.problem([...at, "readableByRoles"], message);
        }
      }
    },
  },
);
