/** The package's main entry: embed a node, extend it, call it, or verify its log. */

export { z } from "zod";
export * from "./client.ts";
export { researchLab } from "./features/lab/index.ts";
export { type Action, type Actions, type Call, defineAction } from "./kernel/action.ts";
export { defineSettings } from "./kernel/config/settings.ts";
export type { Feature, Kernel, Parts } from "./kernel/feature.ts";
export type { Check, Verdict } from "./kernel/gate/checks.ts";
export { issueCredential } from "./kernel/identity/credentials.ts";
export type { Entry } from "./kernel/log/entry.ts";
export { verifyExport } from "./kernel/log/verify.ts";
export { type AmbitNode, type NodeOptions, startNode } from "./node/node.ts";
export { openCheckpoint } from "./protocols/checkpoint.ts";
export { Chain as FawChain } from "./protocols/faw/chain.ts";
export { draftDelegation } from "./protocols/faw/draft.ts";
export { FawIdentity } from "./protocols/faw/identity.ts";
export { verifyDocument } from "./protocols/faw/verify.ts";
export { leafHash, verifyConsistency, verifyInclusion } from "./protocols/merkle.ts";
export { Deferral, GiveUp, type Job, type JobKind, jobs } from "./services/jobs/index.ts";
export { type Models, models } from "./services/models/index.ts";
export { publications } from "./services/publications/index.ts";
export {
  defineSourceKind,
  firstMatches,
  type SourceAdapter,
  type SourceDocument,
  sources,
} from "./services/sources/index.ts";
export { type Run, type RunnerKind, type Task, type TaskSpec, tasks } from "./services/tasks/index.ts";
export { type Threads, threads } from "./services/threads/index.ts";
