/** FAW's filesystem transport: nodes share a root folder, and each has an inbox in it. Addresses are node ids. */
import { existsSync, readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Mailbox, Outgoing, Transport } from "../../../services/outbox/transport.ts";
import { putFile, readBounded, sidecar } from "../folder/files.ts";

const folderName = (nodeId: string): string => nodeId.replace(/[:/]/g, "_").slice(0, 96);

/** Messages as `<id>.msg` files in `<folder>/inbox`. */
export class InboxFolder implements Mailbox {
  readonly folder: string;
  readonly #maxBytes: number | undefined;

  constructor(folder: string, maxBytes?: number) {
    [this.folder, this.#maxBytes] = [folder, maxBytes];
  }

  async poll(): Promise<string[]> {
    const inbox = join(this.folder, "inbox");
    const names = existsSync(inbox) ? readdirSync(inbox).sort() : [];
    return names.filter((name) => name.endsWith(".msg") && !name.startsWith(".tmp-")).map((name) => name.slice(0, -4));
  }

  async read(id: string): Promise<Buffer> {
    return readBounded(join(this.folder, "inbox", `${id}.msg`), this.#maxBytes);
  }

  async ack(id: string): Promise<void> {
    this.#remove(id);
  }

  #remove(id: string): void {
    for (const ending of ["msg", "meta"]) rmSync(join(this.folder, "inbox", `${id}.${ending}`), { force: true });
  }

  async nack(id: string, reason: string): Promise<void> {
    const message = join(this.folder, "inbox", `${id}.msg`);
    putFile(join(this.folder, "failed", `${id}.meta`), sidecar({ message_id: id, reason }));
    if (existsSync(message)) renameSync(message, join(this.folder, "failed", `${id}.msg`));
    this.#remove(id);
  }
}

export class FilesystemTransport extends InboxFolder implements Transport {
  readonly name = "filesystem";
  readonly #root: string;
  readonly #nodeId: string;

  constructor(root: string, nodeId: string, maxBytes?: number) {
    super(join(root, folderName(nodeId)), maxBytes);
    [this.#root, this.#nodeId] = [root, nodeId];
  }

  async send({ id, to, body }: Outgoing): Promise<undefined> {
    const inbox = join(this.#root, folderName(to), "inbox", id);
    putFile(`${inbox}.meta`, sidecar({ message_id: id, destination: to, source: this.#nodeId }));
    putFile(`${inbox}.msg`, body);
    putFile(
      join(this.folder, "outbox", folderName(to), `${id}.delivered`),
      sidecar({ message_id: id, destination: to }),
    );
  }
}
