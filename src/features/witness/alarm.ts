import type { Alarm } from "./tables.ts";

export const alarmText = (peer: string, { restore, reason }: Alarm): string =>
  `${peer} has ${restore ? "restored a backup" : "rewritten its log"}. ${reason}`;
