/** One delegation between two new nodes made of folders, ending in an evidence bundle. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { sha256, wireText } from "../../../protocols/faw/documents.ts";
import { FawIdentity } from "../../../protocols/faw/identity.ts";
import { canonicalJson } from "../../../protocols/jcs.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { HASH_FILE } from "../hash-file.ts";
import { FilesystemTransport } from "../transports/filesystem.ts";
import { writeBundle } from "./bundle.ts";
import { putFile } from "./files.ts";
import { writeIdentity } from "./identity.ts";
import { FolderNode } from "./run-once.ts";

const CONTENT = "Signed work between two nodes.\n";

/** Gives the bundle's folder. */
export async function runDemo(folder: string): Promise<string> {
  const identityOf = (name: string): FawIdentity => {
    const identity = FawIdentity.create({ display_name: name, capabilities: [HASH_FILE] }, Date.now());
    writeIdentity(join(folder, name), identity);
    return identity;
  };
  const [issuer, executor] = [identityOf("issuer"), identityOf("executor")];
  const nodeOf = (identity: FawIdentity, other: FawIdentity): FolderNode =>
    new FolderNode({
      identity,
      trust: [{ chain: other.chain, pinnedAt: Date.now() }],
      transport: new FilesystemTransport(join(folder, "transport"), identity.chain.nodeId),
      stateDir: join(folder, identity.chain.head.body.display_name, "state"),
      readRoots: [folder],
    });
  const location = join(folder, "input.txt");
  putFile(location, CONTENT);
  const delegation = await nodeOf(issuer, executor).issue({
    target: executor.chain.nodeId,
    capability: HASH_FILE,
    input: { kind: "refs", refs: [{ digest: sha256(CONTENT), location }] },
    budget: { max_wall_seconds: 60, max_output_bytes: 8192 },
    deadline: Date.now() + 600_000,
  });
  await nodeOf(executor, issuer).runOnce();
  await nodeOf(issuer, executor).runOnce();
  const { task_id, attempt_id } = delegation.document.body;
  const receipt = nodeOf(issuer, executor).pending.find(task_id, attempt_id)?.terminal_receipt;
  const artifact = receipt?.body.artifacts[0];
  if (!artifact) throw new AmbitError("internal", `The demo's work failed: ${receipt?.body.failure?.message}`);
  writeBundle(join(folder, "evidence"), {
    issuer: issuer.chain.manifests,
    executor: executor.chain.manifests,
    delegation: wireText(delegation),
    receipt: canonicalJson(receipt),
    result: readFileSync(artifact.location, "utf8"),
    attachments: [],
  });
  return join(folder, "evidence");
}
