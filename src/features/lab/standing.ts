/** Who the lab runs as, and what it may spend. All its credentials descend from one, which holds the daily cap. */
import { type Usage, usageOf } from "../../kernel/budget.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { issueCredential, loadChain, setCredentialBudget } from "../../kernel/identity/credentials.ts";
import { CLEAN } from "../../kernel/labels.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { shortId } from "../../platform/ids.ts";
import type { Db } from "../../platform/store/store.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { findObject, type Journal, LAB } from "./journal.ts";
import type { LabObject, Mission } from "./objects.ts";
import { Seams } from "./seams.ts";
import { CALLS_PER_DAY, CEILING_USD } from "./settings.ts";

/** `mind` reads and asks models, `voice` answers and publishes even in a pause, and `hands` is the parent of sandboxed runs. */
export type Faculty = "mind" | "voice" | "hands";

const PRINCIPAL = { kind: "agent", name: LAB, roles: [] } as const;
const DAY_MS = 86_400_000;

export const nextUtcDay = (now: number): number => (Math.floor(now / DAY_MS) + 1) * DAY_MS;

/** Only the node chooses a credential's id, so nobody else can pass for the lab. */
export const isLabMind = (caller: Caller): boolean => caller.run.startsWith("lab-mind-");

export const isLabVoice = (caller: Caller): boolean => caller.run.startsWith("lab-voice-");

/** The lab as a member of threads and a reader of sources. It cannot call. */
export const labCaller = ({ identity, config }: Kernel): Caller =>
  identity.compile([{ id: "", principal: PRINCIPAL, taint: CLEAN, createdAt: 0 }], config);

export async function labState(db: Db): Promise<LabObject<"state">> {
  const state = await findObject(db, LAB, "state");
  if (state) return state;
  throw new AmbitError("not_found", 'The lab has no mission yet. Give it one: ambit lab start URL --mission "..."');
}

/** Issues the root credential, at the first mission or after the operator has revoked it. */
export async function establish(tx: Tx, kernel: Kernel, journal: Journal): Promise<void> {
  const state = await findObject(tx.db, LAB, "state");
  const [root] = await loadChain(tx.db, state?.credential);
  if (root && root.revokedAt === undefined) return;
  const credential = await issueCredential(tx, { id: `lab-${shortId()}`, principal: PRINCIPAL, note: "research lab" });
  const budget = { callsPerDay: CALLS_PER_DAY };
  await issueCredential(tx, { id: `${credential}-models`, parent: credential, usesModels: true, budget });
  await journal.create(tx, "state", { id: LAB, credential }, "The lab opened.");
  await syncCap(tx, kernel);
}

/** One run for each mission, so that one mission's labels never hold up another. */
export async function credentialFor(tx: Tx, mission: Pick<Mission, "id" | "taint">, faculty: Faculty): Promise<string> {
  const { credential: root } = await labState(tx.db);
  const id = `lab-${faculty}-${root}-${mission.id}`;
  const parent = faculty === "hands" ? root : `${root}-models`;
  return issueCredential(tx, { id, runKey: id, parent, taint: mission.taint, outlastsPause: faculty === "voice" });
}

/** An override beats a seam, which beats the configuration. */
async function capAt(db: Db, kernel: Kernel, now: number): Promise<number> {
  const override = (await findObject(db, LAB, "state"))?.override;
  const stands = override && now < (override.until ?? Number.POSITIVE_INFINITY);
  return Math.min(stands ? override.usd : (await Seams.load(db, kernel.config)).setting("usdPerDay"), CEILING_USD);
}

/** Gives the ledger the cap that is now in force. */
export async function syncCap(tx: Tx, kernel: Kernel): Promise<void> {
  const [root] = await loadChain(tx.db, (await findObject(tx.db, LAB, "state"))?.credential);
  const usdPerDay = await capAt(tx.db, kernel, tx.now);
  if (root && root.budget?.usdPerDay !== usdPerDay) await setCredentialBudget(tx, root.id, { usdPerDay });
}

export async function spending(db: Db, kernel: Kernel) {
  const [root, now] = [(await findObject(db, LAB, "state"))?.credential, kernel.now()];
  const accounts = [
    { id: `credential:${root}`, budget: { usdPerDay: await capAt(db, kernel, now) } },
    { id: `credential:${root}-models`, budget: { callsPerDay: CALLS_PER_DAY } },
  ];
  const [usd, calls] = (await usageOf(db, accounts, now)) as [Usage, Usage];
  return { usd: usd.used, usdCap: usd.limit, calls: calls.used, callsCap: calls.limit };
}
