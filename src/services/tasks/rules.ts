import type { AgentType } from "../../kernel/identity/agent-types.ts";

/** What the rules need to know of a task. */
export interface Slot {
  readonly type: string;
  readonly group: string;
  readonly runner: string;
}

export interface Obstacle {
  /** One of the `rulesOn` the run that is in the way. */
  readonly waitsFor: string;
  readonly message: string;
}

type Types = ReadonlyMap<string, Pick<AgentType, "maxConcurrent" | "conflictsWith">>;

/** The concurrency and conflict rules, as a pure function: why `wanted` may not start beside `running`, if it may not. */
export function obstacleTo(
  wanted: Slot,
  running: readonly Slot[],
  types: Types,
  runnerLimit = Number.POSITIVE_INFINITY,
): Obstacle | undefined {
  const { type, group, runner } = wanted;
  const typeLimit = types.get(type)?.maxConcurrent ?? Number.POSITIVE_INFINITY;
  if (running.filter((other) => other.type === type).length >= typeLimit) {
    return { waitsFor: `type:${type}`, message: `At most ${typeLimit} ${type} runs may go at once.` };
  }
  if (running.filter((other) => other.runner === runner).length >= runnerLimit) {
    return { waitsFor: `runner:${runner}`, message: `The runner ${runner} takes ${runnerLimit} at once.` };
  }
  const excludes = (one: string, other: string): boolean => types.get(one)?.conflictsWith?.includes(other) ?? false;
  const rival = running.find(
    (other) => other.group === group && (excludes(type, other.type) || excludes(other.type, type)),
  );
  return rival && { waitsFor: `rival:${rival.type}:${group}`, message: `It may not run beside a ${rival.type} run.` };
}

/**
 * The rules that can hold a run like this, which are also what its end may unblock. A limit that is no lower than
 * `most`, the limit on all runs, never can.
 */
export function rulesOn({ type, group, runner }: Slot, types: Types, most: number, runnerLimit = most): string[] {
  const keys = runnerLimit < most ? [`runner:${runner}`] : [];
  if ((types.get(type)?.maxConcurrent ?? most) < most) keys.push(`type:${type}`);
  for (const [name, { conflictsWith = [] }] of types) {
    if (name === type ? conflictsWith.length > 0 : conflictsWith.includes(type))
      return [...keys, `rival:${type}:${group}`];
  }
  return keys;
}
