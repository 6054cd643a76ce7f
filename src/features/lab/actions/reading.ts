/** Reading the lab. A role grants these as `@lab`; the public gets posts, and more once the notebook is open. */
import { z } from "zod";
import { defineAction } from "../../../kernel/action.ts";
import { idSchema, plainText } from "../../../kernel/actions/common.ts";
import type { Caller } from "../../../kernel/identity/caller.ts";
import { UNTRUSTED } from "../../../kernel/labels.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { getObject, LAB, lastEvent, noSuch } from "../journal.ts";
import { BEHAVIOURS, type Lab } from "../lab.ts";
import { type LabObject, OBJECT_TYPES } from "../objects.ts";
import { spending } from "../standing.ts";
import { findPost, latestPosts, listingOf } from "../web/posts.ts";
import { openToPublic, publicAllowance, View } from "./view.ts";

const READ = { group: LAB, actionType: "Observe", effect: "read", whilePaused: true, keepResult: () => ({}) } as const;
const NOTEBOOK = { ...READ, offeredTo: openToPublic } as const;
/** A person approved each post for the public. */
const BLOG = {
  ...READ,
  offeredTo: ({ kind }: Caller) => kind === "anonymous",
} as const;

const limit = z.int().min(1).max(500).default(50);
const position = z.int().min(0).optional();
const cursorAfter = (page: readonly { seq: number }[], size: number): number | undefined =>
  page.length === size ? page.at(-1)?.seq : undefined;

const GITHUB_PATHS = { repo: "", file: "/contents/{+path}", commits: "/commits", pulls: "/pulls", issues: "/issues" };

function edgesOf(object: LabObject): { from: string; relation: string; to: string }[] {
  const { id, mission, branch } = object;
  if (object.type === "mission" || !branch) return [];
  if (object.type === "branch") {
    const forked = object.parent ? [{ from: id, relation: "forked_from", to: object.parent }] : [];
    return [{ from: mission, relation: "has_branch", to: id }, ...forked];
  }
  const evidence = "evidence" in object ? (object.evidence ?? []) : [];
  return [
    { from: branch, relation: object.type === "task" ? "dispatched" : "produced", to: id },
    ...evidence.map((to) => ({ from: id, relation: "supported_by", to })),
  ];
}

export function readingActions(lab: Lab) {
  const { kernel } = lab;
  const { db } = kernel.store;
  return [
    defineAction({
      ...NOTEBOOK,
      name: "get_status",
      description: "The research lab: live or paused, its missions, its counts, and its spend against its caps.",
      input: z.object({}),
      async run(_, call) {
        const view = await View.of(lab, call);
        const counts: Record<string, Record<string, number>> = {};
        for (const { mission, type, status, count } of await db.selectFrom("lab_counts").selectAll().execute()) {
          if (count === 0 || view.hidden.includes(mission)) continue;
          counts[type] = { ...counts[type], [status || "all"]: (counts[type]?.[status || "all"] ?? 0) + count };
        }
        return {
          state: kernel.controls.stateOf([LAB]) ?? "live",
          store: kernel.store.dialect,
          events: await lastEvent(db),
          working: await lab.working(db),
          pendingDecisions: counts.decision?.pending ?? 0,
          ...(await spending(db, kernel)),
          missions: await view.list("mission"),
          counts,
        };
      },
    }),
    defineAction({
      ...NOTEBOOK,
      name: "get_feed",
      description: "What the lab has done, newest first. Pass `next` as the cursor for older entries.",
      input: z.object({
        cursor: position,
        after: position,
        limit,
        type: z.enum(OBJECT_TYPES).optional(),
        branch_id: idSchema.optional(),
      }),
      async run({ cursor, branch_id, ...page }, call) {
        const [view, seams] = [await View.of(lab, call), await lab.seams(db)];
        const events = await view.events({ ...page, before: cursor, branch: branch_id });
        const entries = events.map(({ patch: _, ...event }) => {
          const fill = (_: string, name: "summary" | "actor" | "type"): string => event[name];
          return {
            ...event,
            summary: seams.text(`template.feed.${event.type}`).replace(/\{(summary|actor|type)\}/g, fill),
          };
        });
        return { entries, next: cursorAfter(events, page.limit) };
      },
    }),
    defineAction({
      ...NOTEBOOK,
      name: "get_log",
      description: "The lab's recorded events with the fields that each set, newest first.",
      input: z.object({ before: position, limit }),
      run: async (page, call) => (await View.of(lab, call)).events(page),
    }),
    defineAction({
      ...NOTEBOOK,
      name: "list_branches",
      description: "The lab's lines of inquiry, newest first.",
      input: z.object({ status: idSchema.optional(), before: position, limit }),
      run: async (filter, call) => (await View.of(lab, call)).list("branch", filter),
    }),
    defineAction({
      ...NOTEBOOK,
      name: "get_branch",
      description: "One line of inquiry: its observations, evaluations, decisions and a page of its chat.",
      input: z.object({ branch_id: idSchema, cursor: position, limit }),
      async run({ branch_id: id, cursor, limit }, call) {
        const view = await View.of(lab, call);
        const branch = await view.get(id, "branch");
        const stored = await getObject(db, id, "branch");
        const messages = view.hearsChat ? await lab.messages(db, stored, { before: cursor, limit }) : [];
        const heard = messages.filter(({ role }) => call.caller.kind !== "anonymous" || role !== "notice");
        const inherited = await Promise.all((branch.inherited ?? []).map((each) => view.get(each, "observation")));
        const own = { branch: id, limit: 200 };
        return {
          ...branch,
          observations: [...inherited, ...(await view.list("observation", own)).reverse()],
          evaluations: await view.list("evaluation", own),
          decisions: await view.list("decision", own),
          messages: view.redacted(heard.map(({ seq, at, author, role, text }) => ({ seq, at, author, role, text }))),
        };
      },
    }),
    defineAction({
      ...NOTEBOOK,
      name: "get_pending_decisions",
      description: "The lab's decisions that wait for the operator. Only a person can decide one.",
      input: z.object({}),
      run: async (_, call) => (await View.of(lab, call)).list("decision", { status: "pending" }),
    }),
    defineAction({
      ...NOTEBOOK,
      name: "get_entity",
      description: "Any object of the lab, by id.",
      input: z.object({ id: idSchema }),
      run: async ({ id }, call): Promise<LabObject> => (await View.of(lab, call)).get(id),
    }),
    defineAction({
      ...NOTEBOOK,
      name: "get_errors",
      description: "The lab's latest errors, each with its class.",
      input: z.object({ limit }),
      run: async (page, call) => (await View.of(lab, call)).list("error", page),
    }),
    defineAction({
      ...NOTEBOOK,
      name: "list_seams",
      description: "The prompts, charter and settings that can be modified, with the version in force.",
      input: z.object({}),
      async run(_, call) {
        const [view, seams] = [await View.of(lab, call), await lab.seams(db)];
        const textOf = (name: string) => (call.caller.kind === "anonymous" ? undefined : seams.text(name));
        return view.redacted(seams.names().map((name) => ({ name, version: seams.version(name), text: textOf(name) })));
      },
    }),
    defineAction({
      ...NOTEBOOK,
      name: "get_lab_graph",
      unlisted: true,
      description: "The latest objects of each type, their relations, and the lab's behaviours.",
      input: z.object({ limit }),
      async run(page, call) {
        const view = await View.of(lab, call);
        const objects = (await Promise.all(OBJECT_TYPES.map((type) => view.list(type, page)))).flat();
        const nodes = objects.map(({ id, type, kind, status }) => ({ id, type, kind, status }));
        return { nodes, edges: objects.flatMap(edgesOf), behaviours: BEHAVIOURS };
      },
    }),
    defineAction({
      ...BLOG,
      name: "list_posts",
      description: "The published posts, newest first.",
      input: z.object({ before: position, limit }),
      async run(page, call) {
        call.holds(UNTRUSTED);
        return (await latestPosts(kernel, page)).map(listingOf);
      },
    }),
    defineAction({
      ...BLOG,
      name: "get_post",
      description: "A published post with its evidence.",
      input: z.object({ slug: idSchema }),
      async run({ slug }, call) {
        call.holds(UNTRUSTED);
        return (await findPost(kernel, slug)) ?? Promise.reject(noSuch("post", slug));
      },
    }),
    defineAction({
      group: LAB,
      actionType: "Observe",
      effect: "read",
      egress: true,
      name: "github_read",
      description: "Read one of the GitHub repositories that the lab lists.",
      input: z.object({
        op: z.enum(["repo", "file", "commits", "pulls", "issues"]),
        repo: plainText(200),
        path: plainText(1000)
          .refine((path) => !/(^|\/)\.\.(\/|$)|[%?#\\]/.test(path), "Not a path in a repository")
          .default(""),
        ref: plainText(200).optional(),
      }),
      async run({ op, repo, path, ref }, call) {
        const { readable, readToken } = lab.settings.github;
        if (!readable.includes(repo))
          throw new AmbitError("forbidden", "That repository is not in lab.github.readable.");
        call.holds(UNTRUSTED);
        const request = (await import("../github.ts")).github(lab, repo, readToken);
        return request<unknown>("GET", GITHUB_PATHS[op], op === "file" ? { path, ref } : {});
      },
    }),
  ].map((action) => ({
    ...action,
    accounts: publicAllowance(action.offeredTo === openToPublic ? "notebook" : "blog"),
  }));
}
