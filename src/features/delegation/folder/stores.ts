/** The replay and pending stores as files, laid out as the Python node lays them out. */
import { hash } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Signed } from "../../../protocols/faw/documents.ts";
import type { Delegation, Receipt } from "../../../protocols/faw/schemas.ts";
import { timestampAt } from "../../../protocols/faw/time.ts";
import type { PendingRecord, ReplayRecord } from "../../../protocols/faw/verify.ts";
import { isObject } from "../../../protocols/json.ts";
import { createFile, indented, putFile } from "./files.ts";

const stamps = (): { created_at: string; updated_at: string } => {
  const now = timestampAt(Date.now());
  return { created_at: now, updated_at: now };
};

/** A record ends by the exclusive creation of this file, so that of two processes only one can end it. */
const endingOf = (file: string): string => file.replace(/json$/, "terminal");

/** Gives nothing for a file that is absent or damaged. */
function readRecord<T>(file: string): T | undefined {
  const latest = [endingOf(file), file].find(existsSync);
  if (!latest) return undefined;
  const text = readFileSync(latest, "utf8");
  try {
    const record: unknown = JSON.parse(text);
    return isObject(record) && "delegation_digest" in record ? (record as T) : undefined;
  } catch {
    return undefined;
  }
}

function endRecord(file: string, record: object): boolean {
  const text = indented({ ...record, state: "terminal", updated_at: stamps().updated_at });
  const first = createFile(endingOf(file), text);
  if (first) putFile(file, text);
  return first;
}

export class ReplayFiles {
  readonly #folder: string;

  constructor(folder: string) {
    this.#folder = folder;
  }

  find(issuer: string, attempt: string): ReplayRecord | undefined {
    return readRecord(this.#file(issuer, attempt));
  }

  /** Gives true once for an attempt. A damaged record counts as an admission, since the work may have begun. */
  admit(delegation: Signed<Delegation>): boolean {
    const record = this.#fresh(delegation);
    return createFile(this.#file(record.issuer_node_id, record.attempt_id), indented(record));
  }

  /** Gives the receipt that stands: this one, unless the attempt already had one. */
  end(delegation: Signed<Delegation>, receipt: Receipt): Receipt {
    const fresh = this.#fresh(delegation);
    const file = this.#file(fresh.issuer_node_id, fresh.attempt_id);
    endRecord(file, { ...fresh, ...readRecord<ReplayRecord>(file), receipt });
    return readRecord<ReplayRecord>(file)?.receipt ?? receipt;
  }

  #fresh({
    document: { body },
    digest,
  }: Signed<Delegation>): ReplayRecord & Record<"issuer_node_id" | "attempt_id", string> {
    const { issuer_node_id, attempt_id } = body;
    return { issuer_node_id, attempt_id, delegation_digest: digest, state: "executing", receipt: null, ...stamps() };
  }

  #file(issuer: string, attempt: string): string {
    return join(this.#folder, hash("sha256", issuer).slice(0, 24), `${attempt}.json`);
  }
}

export interface PendingFile extends PendingRecord {
  readonly task_id: string;
  readonly attempt_id: string;
  readonly delegation: Delegation;
  readonly deadline: string;
  readonly terminal_receipt: Receipt | null;
}

export class PendingFiles {
  readonly #folder: string;

  constructor(folder: string) {
    this.#folder = folder;
  }

  find(task: string, attempt: string): PendingFile | undefined {
    return readRecord(this.#file(task, attempt));
  }

  register({ document, digest }: Signed<Delegation>): void {
    const { task_id, attempt_id, issuer_node_id, target_node_id, expires_at, deadline } = document.body;
    const named = { task_id, attempt_id, delegation_digest: digest, delegation: document };
    const terms = { issuer_node_id, target_node_id, issued_at: document.issued_at, expires_at, deadline };
    const record = { ...named, ...terms, state: "outstanding", terminal_receipt: null, ...stamps() };
    putFile(this.#file(task_id, attempt_id), indented(record));
  }

  /** Gives true for the first receipt only. */
  close(receipt: Receipt): boolean {
    const { task_id, attempt_id } = receipt.body;
    return endRecord(this.#file(task_id, attempt_id), { ...this.find(task_id, attempt_id), terminal_receipt: receipt });
  }

  outstanding(): PendingFile[] {
    const names = existsSync(this.#folder) ? readdirSync(this.#folder, { recursive: true, encoding: "utf8" }) : [];
    return names
      .filter((name) => name.endsWith(".json"))
      .flatMap((name) => readRecord<PendingFile>(join(this.#folder, name)) ?? [])
      .filter(({ state }) => state === "outstanding");
  }

  #file(task: string, attempt: string): string {
    return join(this.#folder, task, `${attempt}.json`);
  }
}
