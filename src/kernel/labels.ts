import type { Check } from "./gate/checks.ts";

/** What a piece of content carries with it. */
export interface Taint {
  readonly labels: readonly string[];
  /** One list of roles for each source behind it. A reader needs a role from every list. */
  readonly readers: readonly (readonly string[])[];
}

export const CLEAN: Taint = { labels: [], readers: [] };

/** Text that a stranger may have written, such as a web page. */
export const UNTRUSTED: Taint = { labels: ["untrusted"], readers: [] };

/** Gives `base` itself if `extra` adds nothing. */
export function mergeTaint(base: Taint, extra: Taint): Taint {
  if (extra === CLEAN) return base;
  const labels = [...new Set([...base.labels, ...extra.labels])].sort();
  const lists = new Map([...base.readers, ...extra.readers].map((roles) => [[...roles].sort().join(" "), roles]));
  const same = labels.length === base.labels.length && lists.size === base.readers.length;
  return same ? base : { labels, readers: [...lists.values()] };
}

/** Asks that a label causes have rules with this prefix. Only a person may answer them. */
export const LABEL_RULE = "label:";

function labelCheck(label: string, flag: "egress" | "destructive", risk: string): Check {
  const message = `This run has read ${label} content, and this action ${risk}.`;
  return {
    name: LABEL_RULE + label,
    appliesTo: (action) => action[flag] === true,
    decide: ({ caller }) =>
      caller.taint.labels.includes(label) ? [{ decision: "ask", rule: LABEL_RULE + label, message }] : undefined,
  };
}

export const labelChecks: readonly Check[] = [
  labelCheck("confidential", "egress", "can send data out"),
  labelCheck("untrusted", "destructive", "can destroy something"),
];
