import { activityPub } from "../features/activitypub/index.ts";
import { broker } from "../features/broker/index.ts";
import { channels } from "../features/channels/index.ts";
import { contextQuery, peerSource } from "../features/context-query/index.ts";
import { delegation } from "../features/delegation/index.ts";
import { didcomm } from "../features/didcomm/index.ts";
import { env } from "../features/env/index.ts";
import { federation } from "../features/federation/index.ts";
import { gateway } from "../features/gateway/index.ts";
import { host } from "../features/host/index.ts";
import { knowledge } from "../features/knowledge/index.ts";
import { researchLab } from "../features/lab/index.ts";
import { memory } from "../features/memory/index.ts";
import { operators } from "../features/operators/index.ts";
import { personal } from "../features/personal/index.ts";
import { policy } from "../features/policy/index.ts";
import { runners } from "../features/runners/index.ts";
import { sessions } from "../features/sessions/index.ts";
import { sharedGraphs } from "../features/shared-graphs/index.ts";
import { social } from "../features/social/index.ts";
import { telemetry } from "../features/telemetry/index.ts";
import { witness } from "../features/witness/index.ts";
import { work } from "../features/work/index.ts";
import { configuration } from "../kernel/actions/configuration.ts";
import { kernelActions } from "../kernel/actions/index.ts";
import { ConfigLoader } from "../kernel/config/load.ts";
import { serverSettings } from "../kernel/config/server.ts";
import type { Feature } from "../kernel/feature.ts";
import { housekeeping } from "../kernel/housekeeping.ts";
import { verifiableCredentials } from "../services/credentials/index.ts";
import { jobs } from "../services/jobs/index.ts";
import { models } from "../services/models/index.ts";
import { network } from "../services/network/index.ts";
import { outbox } from "../services/outbox/index.ts";
import { peers } from "../services/peers/index.ts";
import { publications } from "../services/publications/index.ts";
import { records } from "../services/records/index.ts";
import { sources } from "../services/sources/index.ts";
import { sourceKinds } from "../services/sources/kinds/index.ts";
import { tasks } from "../services/tasks/index.ts";
import { threads } from "../services/threads/index.ts";
import { a2a, a2aSource } from "../surfaces/a2a/index.ts";
import { webConsole } from "../surfaces/console/index.ts";
import { actionsApi } from "../surfaces/http/actions.ts";
import { linkedData } from "../surfaces/linked-data/index.ts";
import { mcp } from "../surfaces/mcp/index.ts";
import { oauth } from "../surfaces/oauth/index.ts";

/** Everything that a node is made of. Migrations run in this order, and features stop in the reverse. */
export const FEATURES: readonly Feature[] = [
  // Kernel
  housekeeping,
  configuration,
  kernelActions,
  // Services
  jobs,
  tasks,
  network,
  models,
  threads,
  peers,
  verifiableCredentials,
  sources,
  ...sourceKinds,
  outbox,
  publications,
  records,
  // Features
  policy,
  broker,
  gateway,
  knowledge,
  host,
  env,
  runners,
  sessions,
  delegation,
  witness,
  operators,
  telemetry,
  work,
  researchLab,
  contextQuery,
  peerSource,
  federation,
  memory,
  personal,
  channels,
  social,
  sharedGraphs,
  activityPub,
  didcomm,
  // Surfaces
  webConsole,
  oauth,
  a2a,
  a2aSource,
  actionsApi,
  linkedData,
  mcp,
];

export function configLoader(features: readonly Feature[] = FEATURES): ConfigLoader {
  return new ConfigLoader([serverSettings, ...features.flatMap((feature) => feature.settings ?? [])]);
}
