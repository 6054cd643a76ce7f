/** Reads the file of `@modelcontextprotocol/server-memory`: one entity or relation a line. */
import { z } from "zod";
import { invalidInput } from "../../kernel/action.ts";
import { isObject } from "../../protocols/json.ts";

export interface Statement {
  readonly content: string;
  readonly tags: string[];
}

const entity = z.object({ name: z.string().min(1), entityType: z.string(), observations: z.array(z.string()) });
const relation = z.object({ from: z.string().min(1), to: z.string().min(1), relationType: z.string() });
const line = z.discriminatedUnion("type", [
  entity.extend({ type: z.literal("entity") }),
  relation.extend({ type: z.literal("relation") }),
]);
const graph = z.object({ entities: z.array(entity), relations: z.array(relation) });

function ofEntity({ name, entityType, observations }: z.output<typeof entity>): Statement[] {
  const subject = entityType ? `${name} (${entityType})` : name;
  const contents = observations.length > 0 ? observations.map((each) => `${subject}: ${each}`) : [subject];
  return contents.map((content) => ({ content, tags: [name] }));
}

const ofRelation = ({ from, to, relationType }: z.output<typeof relation>): Statement => ({
  content: `${from} ${relationType.replaceAll("_", " ")} ${to}`,
  tags: [from, to],
});

function jsonOrNothing(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function checked<Value>(schema: z.ZodType<Value>, value: unknown, place: string): Value {
  if (value === undefined)
    throw invalidInput([
      { path: place, message: "Not JSON. A line is one object, with no comma or comment. Nothing was imported." },
    ]);
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  throw invalidInput(error.issues.map(({ path, message }) => ({ path: [place, ...path].join(" "), message })));
}

/** Also takes what that server's `read_graph` gives. Throws `invalid_input`, naming the line and field. */
export function statementsIn(file: string): Statement[] {
  const text = file.replace(/^\uFEFF/, "");
  const whole = jsonOrNothing(text);
  if (isObject(whole) && "entities" in whole) {
    const { entities, relations } = checked(graph, whole, "graph");
    return [...entities.flatMap(ofEntity), ...relations.map(ofRelation)];
  }
  return text.split(/\r\n?|\n/).flatMap((each, at) => {
    if (each.trim() === "") return [];
    const item = checked(line, jsonOrNothing(each), `line ${at + 1}`);
    return item.type === "entity" ? ofEntity(item) : ofRelation(item);
  });
}
