/** The lab's own steps into the world. Only its behaviours are offered these, and each passes the gate. */
import { z } from "zod";
import { type Call, defineAction } from "../../../kernel/action.ts";
import { idSchema, plainText } from "../../../kernel/actions/common.ts";
import { UNTRUSTED } from "../../../kernel/labels.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { network } from "../../../services/network/index.ts";
import { sources } from "../../../services/sources/index.ts";
import type { Fetched, Fetcher, Manners } from "../crawl/fetcher.ts";
import { addressOf } from "../crawl/urls.ts";
import { getObject } from "../journal.ts";
import type { Lab } from "../lab.ts";
import { publish } from "../publishing.ts";
import { isLabMind, isLabVoice } from "../standing.ts";

/** They cost no model call, and `lab_pages` keeps what they read. */
const OWN = { group: "lab-own", unlisted: true, offeredTo: isLabMind, cost: () => ({}) } as const;
const OUTWARD = { ...OWN, actionType: "Observe", effect: "act", egress: true } as const;
const INWARD = { ...OWN, actionType: "Observe", effect: "read" } as const;

export const webAddress = z
  .string()
  .refine((text) => addressOf(text) !== undefined, "Give an http or https address, with no password in it");

/** A role's wildcard offers every action, so the handlers ask again. */
function requireLab({ caller }: Call, isLab = isLabMind): void {
  if (!isLab(caller)) throw new AmbitError("forbidden", "Only the lab itself takes this step.");
}

export function ownActions(lab: Lab, onStop: (stop: () => void) => void) {
  const { kernel } = lab;
  const { db } = kernel.store;
  let fetcher: Promise<Fetcher> | undefined;
  const outing = async (call: Call, id: string): Promise<[Fetcher, Manners]> => {
    requireLab(call);
    fetcher ??= import("../crawl/fetcher.ts").then(({ Fetcher }) => {
      const made = new Fetcher(kernel.use(network));
      onStop(() => made.close());
      return made;
    });
    const [{ url }, seams] = [await getObject(db, id, "mission"), await lab.seams(db)];
    call.holds(UNTRUSTED);
    const manners = {
      chosenOrigin: url && new URL(url).origin,
      delayMs: lab.settings.fetchDelaySeconds * 1000,
      timeoutMs: seams.setting("fetchSeconds") * 1000,
      maxBytes: seams.setting("pageKilobytes") * 1024,
      signal: call.cancellation.signal,
    };
    return [await fetcher, manners];
  };
  const sourceOf = async (call: Call, id: string): Promise<string> => {
    requireLab(call);
    return (await getObject(db, id, "mission")).source ?? "";
  };
  const keepResult = ({ url, text }: Fetched): object => ({ url, characters: text.length });
  return [
    defineAction({
      ...OUTWARD,
      name: "lab_fetch",
      description: "Fetch one page politely, as readable text.",
      input: z.object({ mission: idSchema, url: webAddress, within: webAddress.optional() }),
      keepResult,
      async run({ mission, url, within }, call): Promise<Fetched> {
        const [client, manners] = await outing(call, mission);
        return client.page(url, { ...manners, within });
      },
    }),
    defineAction({
      ...OUTWARD,
      name: "lab_read_sitemap",
      description: "The pages that a site's sitemaps list.",
      input: z.object({ mission: idSchema, url: webAddress }),
      async run({ mission, url }, call) {
        const [client, manners] = await outing(call, mission);
        return client.sitemap(url, manners);
      },
    }),
    defineAction({
      ...INWARD,
      name: "lab_list_documents",
      description: "The documents of a mission's source.",
      input: z.object({ mission: idSchema }),
      async run({ mission }, call) {
        const { documents } = await kernel.use(sources).list(call, await sourceOf(call, mission), { limit: 1000 });
        return documents.map(({ path }) => path);
      },
    }),
    defineAction({
      ...INWARD,
      name: "lab_read_document",
      description: "One document of a mission's source.",
      input: z.object({ mission: idSchema, path: plainText(2000) }),
      keepResult,
      async run({ mission, path }, call): Promise<Fetched> {
        if (!path.startsWith(`${await sourceOf(call, mission)}/`))
          throw new AmbitError("not_found", "The mission's source has no such document.");
        const bytes = (await lab.seams(db)).setting("pageKilobytes") * 1024;
        const { text } = await kernel.use(sources).read(call, path, { bytes });
        return { url: path, title: /^# (.+)/m.exec(text)?.[1] ?? "", text, links: [] };
      },
    }),
    defineAction({
      ...OWN,
      name: "publish_post",
      actionType: "Report",
      // Not `egress`, which after a confidential source would ask again about the very text that was just approved.
      effect: "record",
      offeredTo: isLabVoice,
      description: "Publish a draft that a person has approved.",
      input: z.object({ decision: idSchema }),
      run({ decision }, call) {
        requireLab(call, isLabVoice);
        return call.commit((tx) => publish(lab, tx, call, decision));
      },
    }),
    defineAction({
      ...OUTWARD,
      name: "lab_open_pull_request",
      actionType: "WriteExternal",
      description: "Open a pull request for a code change that a person has approved.",
      input: z.object({ id: idSchema }),
      async run({ id }, call) {
        requireLab(call);
        const { status, title, change } = await getObject(db, id, "artifact");
        if (status !== "approved" || !change) throw new AmbitError("forbidden", "No person has approved this change.");
        return { url: await (await import("../github.ts")).openPullRequest(lab, id, title, change) };
      },
    }),
  ];
}
