import { publicUrl } from "../../kernel/config/server.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import {
  type ExposedKnowledge,
  filterExposedKnowledge,
  type KnowledgeFilter,
  type PeerDescriptor,
  type SignedDescriptor,
  signDescriptor,
} from "../../protocols/gcp/descriptor.ts";
import { SystemCapabilities } from "../../protocols/gcp/graph.ts";
import { QUERY_MODES } from "../../protocols/gcp/terms.ts";
import { CONTEXT_CONTRACT } from "../../protocols/gcp/wire.ts";
import { peers } from "../../services/peers/index.ts";
import { sourceSettings } from "../../services/sources/index.ts";
import { type Knowledge, knowledgeFor, mayDelegate, nodeIdOf } from "./knowledge.ts";

function exposed(caller: Caller, node: Knowledge): ExposedKnowledge {
  const { id: nodeId, knowledgeType, tags, maxQueryLength, denialMode, fallbackAllowed, access } = node;
  const { sources, embeddings } = caller.config.read(sourceSettings);
  const modes = embeddings ? [...QUERY_MODES] : (["text", "structured"] satisfies (typeof QUERY_MODES)[number][]);
  // Only the roles and capabilities that the caller itself holds are named.
  const { matchedRoles: readableByRoles = [], matchedCapabilities: requiredCapabilities = [] } = access.allowed
    ? access
    : {};
  return {
    nodeId,
    kind: "knowledge",
    knowledgeType,
    queryable: access.allowed,
    queryContract: { modes, maxQueryLength, supportsFilters: true, supportedFilters: ["since", "until", "limit", "*"] },
    access: { readableByRoles, requiredCapabilities, fallbackAllowed, denialMode, metadata: {} },
    tags,
    contentTypes: ["application/json"],
    metadata: { description: sources[node.source]?.description, delegable: mayDelegate(caller, node) },
  };
}

export function descriptorFor(kernel: Kernel, caller: Caller, filter: KnowledgeFilter): SignedDescriptor {
  const nodes = knowledgeFor(caller).filter((node) => node.access.allowed || mayDelegate(caller, node));
  const [id, endpoint] = [nodeIdOf(caller.config), `${publicUrl(kernel)}/api/gcp`];
  const delegable = nodes.some((node) => mayDelegate(caller, node));
  const descriptor: PeerDescriptor = {
    version: CONTEXT_CONTRACT,
    id,
    peerId: id,
    displayName: caller.config.name,
    endpoint,
    queryEndpoint: endpoint,
    auth: { schemes: ["bearer-token", "signed-request"], required: true, metadata: {} },
    exposedKnowledge: filterExposedKnowledge(
      nodes.map((node) => exposed(caller, node)),
      filter,
    ),
    capabilities: [SystemCapabilities.QUERY_REMOTE_CONTEXT, ...(delegable ? [SystemCapabilities.DELEGATE_TASK] : [])],
    metadata: {},
  };
  return signDescriptor(descriptor, kernel.use(peers).key);
}
