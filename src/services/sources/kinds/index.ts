import type { Feature } from "../../../kernel/feature.ts";
import { auditKind } from "./audit.ts";
import { fileKinds } from "./files.ts";
import { gitKind } from "./history.ts";
import { mcpKind } from "./mcp.ts";
import { metricsKind } from "./metrics.ts";

/** The kinds that every node has, besides `folder` and `wiki`. */
export const sourceKinds: readonly Feature[] = [...fileKinds, metricsKind, gitKind, auditKind, mcpKind];
