/** `ambit/gcp`: the Graph Context Protocol as a library, its client, and an embedded node in the shape of its server. */

export { delegateRemoteTask, queryRemoteContext, type RemoteOptions } from "./client/gcp/remote.ts";
export * from "./client/gcp/transports.ts";
export * from "./node/context-server.ts";
export * from "./protocols/gcp/descriptor.ts";
export * from "./protocols/gcp/discovery.ts";
export * from "./protocols/gcp/graph.ts";
export * from "./protocols/gcp/policy.ts";
export * from "./protocols/gcp/propagation.ts";
export * from "./protocols/gcp/terms.ts";
export * from "./protocols/gcp/wire.ts";
