/** FAW's Nadi relay: a GitHub repository with one mailbox file for each direction. Addresses are node ids. */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Octokit } from "@octokit/core";
import { z } from "zod";
import { Turns } from "../../../platform/waiting.ts";
import { sha256 } from "../../../protocols/faw/documents.ts";
import { digestSchema, nodeIdSchema, timestampSchema } from "../../../protocols/faw/schemas.ts";
import { timestampAt } from "../../../protocols/faw/time.ts";
import { isObject } from "../../../protocols/json.ts";
import { GiveUp } from "../../../services/jobs/job.ts";
import type { Outgoing, Transport } from "../../../services/outbox/transport.ts";
import { putFile, sidecar } from "../folder/files.ts";
import { InboxFolder } from "./filesystem.ts";

export interface NadiOptions {
  /** `owner/name`. */
  readonly repo: string;
  /** This node's relay address. */
  readonly address: string;
  readonly nodeId: string;
  /** Holds the inbox, and a mark for each message that has been dealt with. */
  readonly folder: string;
  readonly token?: string;
  readonly apiUrl?: string;
  readonly fetch?: typeof fetch;
  /** The relay address of another node. */
  route(nodeId: string): string | undefined;
}

const OPERATION = "faw.document";
const WRAPPING = { media_type: "application/faw+json", encoding: "base64url", experimental: true } as const;
const CONFLICTS = [409, 422];
const messageId = z.string().regex(/^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/);
const entrySchema = z.object({
  id: messageId,
  correlation_id: z.string(),
  source: z.string(),
  target: z.string(),
  operation: z.literal(OPERATION),
  payload: z.unknown(),
});
const payloadSchema = z.strictObject({
  message_id: messageId,
  source_node_id: nodeIdSchema,
  destination_node_id: nodeIdSchema,
  media_type: z.literal(WRAPPING.media_type),
  encoding: z.literal(WRAPPING.encoding),
  experimental: z.literal(true),
  document: z.string(),
  document_sha256: digestSchema,
  created_at: timestampSchema.refine((time) => time >= "1970"),
});

const statusOf = (error: unknown): number => Number((error as { status?: number }).status);
const orAbsent = (error: unknown): undefined | Promise<never> =>
  statusOf(error) === 404 ? undefined : Promise.reject(error);

export class NadiTransport extends InboxFolder implements Transport {
  readonly name = "nadi-github";
  readonly #options: NadiOptions;
  readonly #github: Octokit;
  readonly #repo: { owner: string; repo: string };
  /** The version of each mailbox that was last copied, so that an unchanged one is not fetched. */
  readonly #copied = new Map<string, string>();
  /** Writes take turns, since each names the version that it replaces. */
  readonly #turns = new Turns();

  constructor(options: NadiOptions) {
    super(options.folder);
    const [owner = "", repo = ""] = options.repo.split("/");
    [this.#options, this.#repo] = [options, { owner, repo }];
    this.#github = new Octokit({ auth: options.token, baseUrl: options.apiUrl, request: { fetch: options.fetch } });
  }

  send(message: Outgoing, signal?: AbortSignal): Promise<undefined> {
    const publish = (): Promise<undefined> => this.#publish(message, signal);
    return this.#turns.take(() =>
      publish().catch((error: unknown) => (CONFLICTS.includes(statusOf(error)) ? publish() : Promise.reject(error))),
    );
  }

  override async poll(): Promise<string[]> {
    const listing = await this.#contents("nadi");
    const ending = `_to_${this.#options.address}.json`;
    for (const { name, sha } of Array.isArray(listing) ? listing : []) {
      if (!name.endsWith(ending) || this.#copied.get(name) === sha) continue;
      // One mailbox that cannot be read must not hide the others.
      const entries = await this.#entries(sha).catch(() => undefined);
      for (const entry of entries ?? []) await this.#copy(entry, name.slice(0, -ending.length));
      if (entries) this.#copied.set(name, sha);
    }
    return (await super.poll()).filter((id) => !this.#isDone(id));
  }

  override async ack(id: string): Promise<void> {
    putFile(join(this.folder, "acknowledged", `${id}.ack`), sidecar({ message_id: id }));
    await super.ack(id);
  }

  override async nack(id: string, reason: string): Promise<void> {
    putFile(join(this.folder, "failed", `${id}.nack`), sidecar({ message_id: id, reason }));
    await super.nack(id, reason);
  }

  #isDone(id: string): boolean {
    return [`acknowledged/${id}.ack`, `failed/${id}.nack`].some((mark) => existsSync(join(this.folder, mark)));
  }

  async #contents(path: string, signal?: AbortSignal) {
    const wanted = { ...this.#repo, path, request: { signal } };
    return (await this.#github.request("GET /repos/{owner}/{repo}/contents/{path}", wanted).catch(orAbsent))?.data;
  }

  /** Read as a blob, because the contents API leaves out the text of a file over 1 MB. */
  async #entries(file_sha: string): Promise<unknown[]> {
    const blob = await this.#github.request("GET /repos/{owner}/{repo}/git/blobs/{file_sha}", {
      ...this.#repo,
      file_sha,
    });
    return z.array(z.unknown()).parse(JSON.parse(Buffer.from(blob.data.content, "base64").toString()));
  }

  async #publish({ id, to, body }: Outgoing, signal?: AbortSignal): Promise<undefined> {
    const { address: source, nodeId, route } = this.#options;
    const target = route(to);
    if (!target) throw new Error(`There is no relay address for ${to}.`);
    const path = `nadi/${source}_to_${target}.json`;
    const file = await this.#contents(path, signal);
    const sha = file && "sha" in file ? file.sha : undefined;
    const entries = sha ? await this.#entries(sha) : [];
    const document_sha256 = sha256(body);
    const earlier = entries.filter(isObject).find((entry) => entry.id === id);
    if (earlier) {
      if (isObject(earlier.payload) && earlier.payload.document_sha256 === document_sha256) return;
      throw new GiveUp(`${path} already holds another message with the id ${id}.`);
    }
    const ends = { message_id: id, source_node_id: nodeId, destination_node_id: to };
    const document = Buffer.from(body).toString("base64url");
    const payload = { ...ends, ...WRAPPING, document, document_sha256, created_at: timestampAt(Date.now()) };
    const ignored = { timestamp: 0, priority: 1, ttl_s: 7200 };
    entries.push({ source, target, operation: OPERATION, payload, ...ignored, correlation_id: id, id });
    const content = Buffer.from(JSON.stringify(entries)).toString("base64");
    const change = { ...this.#repo, path, message: `faw: ${source} to ${target}`, content, sha, request: { signal } };
    await this.#github.request("PUT /repos/{owner}/{repo}/contents/{path}", change);
  }

  async #copy(given: unknown, mailboxSource: string): Promise<void> {
    const entry = entrySchema.safeParse(given).data;
    if (entry?.source !== mailboxSource || entry.target !== this.#options.address || this.#isDone(entry.id)) return;
    const { id } = entry;
    const payload = payloadSchema.safeParse(entry.payload).data;
    const bytes = Buffer.from(payload?.document ?? "", "base64url");
    const intact =
      payload?.message_id === id &&
      entry.correlation_id === id &&
      payload.destination_node_id === this.#options.nodeId &&
      payload.document === bytes.toString("base64url") &&
      payload.document_sha256 === sha256(bytes);
    const file = join(this.folder, "inbox", `${id}.msg`);
    if (intact && (!existsSync(file) || readFileSync(file).equals(bytes))) return putFile(file, bytes);
    putFile(join(this.folder, "failed", `${id}.relay.json`), JSON.stringify(given));
    await this.nack(id, intact ? "Two different messages have this id." : "The relay payload is not valid.");
  }
}
