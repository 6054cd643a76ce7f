import { z } from "zod";
import { defineAction } from "../../../kernel/action.ts";
import { idSchema, OPERATOR_READ, OPERATOR_RECORD, plainText } from "../../../kernel/actions/common.ts";
import { nameSchema } from "../../../kernel/config/settings.ts";
import { mergeTaint, type Taint, UNTRUSTED } from "../../../kernel/labels.ts";
import type { Tx } from "../../../kernel/log/committer.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { clip } from "../../../protocols/text.ts";
import { models } from "../../../services/models/index.ts";
import { sources, taintOf } from "../../../services/sources/index.ts";
import { openBranch, withdraw } from "../branches.ts";
import { addressOf } from "../crawl/urls.ts";
import { adopt } from "../decisions.ts";
import { getObject, noSuch, rebuild } from "../journal.ts";
import type { Lab } from "../lab.ts";
import { versionsOf } from "../proposals.ts";
import { requireSeamName } from "../seams.ts";
import { MODEL_STEPS } from "../settings.ts";
import { establish, labCaller } from "../standing.ts";
import { recrawl } from "../steering.ts";
import { webAddress } from "./own.ts";

export function operatorActions(lab: Lab, scheduleHeartbeat: (tx: Tx) => Promise<unknown>) {
  const { kernel, journal } = lab;
  const taintOfSource = (name: string): Taint => {
    const source = kernel.use(sources).registry.find(labCaller(kernel), name);
    if (source) return mergeTaint(UNTRUSTED, taintOf(source));
    const advice =
      "For a site, start with https://. For a source, give the lab a role among its readers: agents: { lab: { roles: [ROLE] } }";
    throw new AmbitError("not_found", `The lab can read no source "${name}". ${advice}`);
  };
  return [
    defineAction({
      ...OPERATOR_RECORD,
      name: "start_lab_mission",
      description: "Give the research lab a mission, on a site or on one of the node's sources.",
      input: z
        .object({ url: webAddress.optional(), source: nameSchema.optional(), mission: plainText(20_000).trim().min(1) })
        .refine(({ url, source }) => !url !== !source, "Give either a url or a source"),
      async run({ url, source, mission: statement }, call) {
        const seams = await lab.seams(kernel.store.db);
        for (const step of MODEL_STEPS)
          kernel.use(models).require(seams.text(`setting.model.${step}`).trim() || undefined);
        const target = { url: url && addressOf(url), source, taint: source ? taintOfSource(source) : UNTRUSTED };
        const fields = { ...target, title: clip(statement, 100), statement, status: "active", plannedThrough: 0 };
        return call.commit(async (tx) => {
          await establish(tx, kernel, journal);
          const mission = await journal.create(tx, "mission", fields, `New mission: ${fields.title}`, call.caller.name);
          await lab.order(tx, "ingest", { mission: mission.id }, mission.id);
          await scheduleHeartbeat(tx);
          return mission;
        });
      },
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "set_lab_mission",
      description: "Recrawl a mission, or end it so that the heartbeat leaves it alone.",
      input: z.object({ id: idSchema, to: z.enum(["recrawl", "active", "completed", "archived"]) }),
      run: ({ id, to }, call) =>
        call.commit(async (tx) => {
          const mission = await getObject(tx.db, id, "mission");
          if (to === "recrawl") await recrawl(lab, tx, id, call.caller.name);
          else await journal.change(tx, mission, { status: to }, `The mission is ${to}.`, call.caller.name);
          if (to === "completed" || to === "archived")
            for (const name of ["ingest", "plan"] as const) await lab.queues[name].cancel(tx, id);
          return { id };
        }),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "open_lab_branch",
      description: "Add a line of inquiry of your own. It waits for /activate.",
      input: z.object({ mission: idSchema, question: plainText(4000).trim().min(1) }),
      run: ({ mission, question }, call) =>
        call.commit(async (tx) => {
          await getObject(tx.db, mission, "mission");
          const wanted = {
            mission,
            kind: "research",
            title: clip(question, 100),
            intent: question,
            directions: [question],
          };
          return openBranch(lab, tx, wanted, call.caller.name);
        }),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "revert_lab_seam",
      description: "Put an earlier approved version of a seam back into force. Version 0 is the default.",
      input: z.object({ name: idSchema, version: z.int().min(0) }),
      run: ({ name, version }, call) =>
        call.commit(async (tx) => {
          const versions = await versionsOf(tx, name);
          if (versions.length === 0) requireSeamName(kernel.config, name);
          const earlier = versions.find((each) => each.version === version && each.status === "approved");
          if (version > 0 && !earlier) throw noSuch(`approved version ${version} of`, name);
          // A pending proposal's diff is against the version that is going.
          await withdraw(lab, tx, `self_modify:${name}`);
          await adopt(lab, tx, name, version, earlier?.content ?? null, call.caller.name);
          return { name, version };
        }),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "rebuild_lab",
      description: "Rebuild the lab's state from its recorded events. No model is called.",
      input: z.object({}),
      run: (_, call) => call.commit(async (tx) => ({ events: await rebuild(tx) })),
    }),
    defineAction({
      ...OPERATOR_READ,
      name: "preview_lab_post",
      description: "The page that approving a draft would publish, by the draft's or its decision's id.",
      input: z.object({ id: idSchema }),
      async run({ id }) {
        const named = await getObject(kernel.store.db, id);
        const { post } = await getObject(kernel.store.db, named.type === "decision" ? named.subject : id, "artifact");
        if (!post) throw noSuch("proposed draft", id);
        return { html: await (await import("../web/blog.ts")).previewPage(lab, post) };
      },
    }),
    defineAction({
      ...OPERATOR_READ,
      name: "export_lab_blog",
      description: "The blog as a static site: each file's text, by its path.",
      input: z.object({ url: webAddress.optional().describe("Where it will be served, for the feed's links.") }),
      run: async ({ url }) => ({ files: await (await import("../web/blog.ts")).staticSite(lab, url) }),
    }),
  ];
}
