/** Loaded when the first job runs. */
import type { Behaviour, BehaviourName } from "../lab.ts";
import { code, submit } from "./code.ts";
import { draft, publish } from "./draft.ts";
import { ingest } from "./ingest.ts";
import { interpret } from "./interpret.ts";
import { plan } from "./plan.ts";
import { research } from "./research.ts";
import { answer, seam } from "./talk.ts";

export const behaviours: Readonly<Record<BehaviourName, Behaviour>> = {
  ingest,
  plan,
  research,
  code,
  interpret,
  draft,
  publish,
  answer,
  seam,
  submit,
};
