import { z } from "zod";
import { defineSettings, stringList } from "../../kernel/config/settings.ts";
import { modelSettings } from "../../services/models/index.ts";

/** No setting, seam or override takes the daily cap past this. */
export const CEILING_USD = 100;
/** Model calls in any 24 hours. This is what bounds a model that has no known price. */
export const CALLS_PER_DAY = 200;

export const MODEL_STEPS = ["plan", "sources", "research", "interpret", "draft", "answer", "seam"] as const;
export type ModelStep = (typeof MODEL_STEPS)[number];

const whole = (least: number, most: number, usual: number) => z.int().min(least).max(most).default(usual);

/** The allow-list: the settings that a `setting.NAME` seam may override, within the same ranges. */
export const tunables = z.strictObject({
  usdPerDay: z.number().min(0).max(CEILING_USD).default(5),
  crawlDepth: whole(0, 6, 2),
  crawlPages: whole(1, 1000, 30),
  claimsPerPage: whole(1, 20, 5),
  pageKilobytes: whole(1, 10_240, 2048),
  fetchSeconds: z.number().min(0.1).max(120).default(20),
  researchFetches: whole(1, 20, 8),
  stallSeconds: whole(1, 3600, 300),
  maxBranches: whole(1, 50, 8),
  digestMinFindings: whole(1, 50, 3),
  researchMinEvidence: whole(1, 50, 3),
  maxDraftsPending: whole(1, 50, 5),
  sandboxSeconds: whole(10, 3600, 300),
  heartbeat: z.enum(["advance_branch", "research_direction", "recrawl", "off"]).default("advance_branch"),
});

export type Tunables = z.output<typeof tunables>;

const repository = z.string().regex(/^\w[\w.-]*\/[\w.-]*\w[\w.-]*$/, "Write OWNER/NAME");

const lab = tunables.extend({
  title: z.string().min(1).max(200).optional().describe("The blog's title. By default the node's name."),
  open: z
    .array(z.enum(["notebook", "chat"]))
    .default([])
    .describe("What the public may read besides approved posts."),
  showConversation: z.boolean().default(true).describe("Put the branch's chat in a draft's Show the work."),
  authority: z.enum(["auto", "gated"]).default("auto").describe("`gated`: a planned branch waits for /activate."),
  fetchDelaySeconds: z.number().min(0).max(60).default(1).describe("Between two requests to one site."),
  models: z.partialRecord(z.enum(MODEL_STEPS), z.string()).default({}),
  behaviours: z.boolean().default(false).describe("Let approved, agent-written behaviours run in the sandbox."),
  code: z
    .strictObject({
      runner: z.string().default("agent"),
      checks: z.array(z.string().min(1)).min(1).describe("The first must fail with only the new tests in place."),
      tests: z.array(z.string().min(1)).min(1).describe("Where the tests are, as git pathspecs."),
    })
    .optional(),
  github: z
    .strictObject({
      url: z.url({ protocol: /^https?$/ }).default("https://api.github.com"),
      repository: repository.optional().describe("Where pull requests go."),
      base: z.string().min(1).default("main"),
      writeToken: z.string().optional(),
      readToken: z.string().optional(),
      readable: stringList.pipe(z.array(repository)).describe("The repositories that github_read may read."),
    })
    .prefault({}),
});

export type LabSettings = z.output<typeof lab>;

export const labSettings = defineSettings(
  { lab: lab.prefault({}) },
  {
    validate({ lab }, validation) {
      const names = Object.keys(validation.read(modelSettings).models);
      for (const [step, name] of Object.entries(lab.models))
        validation.known(["lab", "models", step], "model", name, names);
    },
  },
);
