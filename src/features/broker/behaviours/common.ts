import { z } from "zod";

/** An affordance that a role grants, by its name or as `@broker`. */
export const BROKER = { group: "broker", effect: "record" } as const;

export const text = z.string().min(1);
export const reference = z.string().min(1).max(2000);
export const references = z.array(reference).min(1).max(100);
export const confidence = z.number().min(0).max(1);
export const instant = z.iso.datetime({ offset: true });
export const fields = z.record(z.string(), z.unknown());
/** Text or structure, as the agent has it. */
export const content = z.union([text, z.array(z.unknown()).min(1), fields]);
export const severity = z.enum(["info", "low", "medium", "warning", "high", "critical"]);
