import { type Logger, pino } from "pino";

export type { Logger };

const RECENT_LINES = 1000;

export interface Diagnostics {
  readonly logger: Logger;
  /** The latest lines, oldest first. */
  recent(): Record<string, unknown>[];
}

/** The node's own structured messages, as JSON lines. They are not the verifiable log. */
export function createDiagnostics(
  level: string,
  redactJson: (line: string) => string,
  output: (line: string) => void,
): Diagnostics {
  const lines: string[] = [];
  const write = (raw: string): void => {
    const line = redactJson(raw);
    if (lines.push(line) > RECENT_LINES) lines.shift();
    output(line);
  };
  const logger = pino(
    { level, base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (name) => ({ level: name }) } },
    { write },
  );
  return { logger, recent: () => lines.map((line) => JSON.parse(line) as Record<string, unknown>) };
}
