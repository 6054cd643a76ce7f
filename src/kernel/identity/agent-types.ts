import type { Action } from "../action.ts";

/** An upper bound on what an agent can be offered, whatever its roles grant. */
export interface AgentType {
  /** As `ambit.yaml` names it. */
  readonly name: string;
  readonly description?: string;
  /** Action types. Every type may also read what its roles allow. */
  readonly allowed: readonly string[] | "any";
  readonly forbidden: readonly string[];
  /** The action type that a task of this type is expected to end with. */
  readonly requiredOutput?: string;
  /** The types that it may hand work to, and take work from. Absent means any. */
  readonly before?: readonly string[];
  readonly after?: readonly string[];
  /** The most runs of this type at once. */
  readonly maxConcurrent?: number;
  /** The types whose runs may not overlap with this type's on one goal. */
  readonly conflictsWith?: readonly string[];
  readonly requiresIsolation?: boolean;
  /** The Abstract Agent Type document that a user defined it with. */
  readonly document?: Readonly<Record<string, unknown>>;
}

export const ASSISTANT: AgentType = {
  name: "assistant",
  description: "Does whatever its roles grant.",
  allowed: "any",
  forbidden: [],
};

const words = (text: string): string[] => text.split(" ");
const WORKSPACE = "CreateEnclave SealEnclave DestroyEnclave Checkpoint Resume";

export const BUILT_IN_TYPES: readonly AgentType[] = [
  ASSISTANT,
  {
    name: "observer",
    description: "Looks, and reports what it saw.",
    allowed: words("Report Summarize Flag Query Observe FederateContext"),
    forbidden: words("Actuate EmitPlan ModifyState FabricateData"),
    before: words("planner arbiter archivist"),
    maxConcurrent: 10,
  },
  {
    name: "planner",
    description: "Turns a goal into steps for others to take.",
    allowed: words("EmitPlan RevisePlan ValidatePlan RequestInfo"),
    forbidden: words("Actuate WriteExternal ModifyCredentials"),
    requiredOutput: "EmitPlan",
    before: words("executor arbiter"),
    after: words("observer arbiter"),
    maxConcurrent: 3,
    conflictsWith: ["planner"],
  },
  {
    name: "executor",
    description: "Changes the world, and answers for the outcome.",
    allowed: words(`Act RollbackAction RegisterDataSource ReportOutcome RequestAuthorization ${WORKSPACE}`),
    forbidden: words("EmitPlan BypassAuthorization SilentAction"),
    before: words("archivist observer"),
    after: words("planner arbiter"),
    maxConcurrent: 20,
    requiresIsolation: true,
  },
  {
    name: "arbiter",
    description: "Rules on what others propose, and carries out none of it.",
    allowed: words("Approve Deny Modify RequestModification Escalate RequestClarification"),
    forbidden: words("Execute SilentApproval ForbiddenActionPass"),
    maxConcurrent: 1,
    conflictsWith: ["arbiter"],
  },
  {
    name: "archivist",
    description: "Keeps records. It adds versions, and never alters or removes one.",
    allowed: words("Store Retrieve Summarize Index Version"),
    forbidden: words("Delete Mutate FabricateProvenance"),
    maxConcurrent: 2,
    conflictsWith: ["archivist"],
  },
  {
    name: "analyst",
    description: "Draws findings from data, and cites it.",
    allowed: words("Analyze EmitInsight DetectAnomaly GenerateReport QueryData RequestInfo"),
    forbidden: words("Actuate ModifyState EmitPlan FabricateData"),
    before: words("planner arbiter"),
    after: words("observer archivist"),
    maxConcurrent: 5,
  },
  {
    name: "coordinator",
    description: "Shares work out, and gathers the results.",
    allowed: words(
      "Delegate Aggregate StartWorkflow CompleteWorkflow Checkpoint Resume RequestInfo FederateContext EstablishTrust RevokeTrust",
    ),
    forbidden: words("Actuate EmitPlan ModifyState"),
    before: words("planner executor observer"),
    after: ["arbiter"],
    maxConcurrent: 3,
  },
  {
    name: "reviewer",
    description: "Judges work that it did not do.",
    allowed: words("Review Approve RequestChanges Comment FlagSecurity RequestInfo"),
    forbidden: words("Act Deploy ModifyCode"),
    requiredOutput: "Review",
    before: words("executor deployer"),
    after: words("planner tester"),
    maxConcurrent: 5,
  },
  {
    name: "tester",
    description: "Runs tests, and reports them as they came out.",
    allowed: words("RunTests GenerateTests ValidateOutput MeasureCoverage ReportResults FlagRegression RequestInfo"),
    forbidden: words("ModifyProductionCode Deploy SkipTests"),
    requiredOutput: "ReportResults",
    before: words("reviewer deployer"),
    after: words("executor planner"),
    maxConcurrent: 5,
  },
  {
    name: "deployer",
    description: "Ships what others have written and checked.",
    allowed: words("Build Deploy Rollback Scale HealthCheck Stop Report RequestInfo RollbackAction ReportOutcome"),
    forbidden: words("ModifyCode DeleteProduction BypassApproval"),
    before: ["observer"],
    after: words("reviewer tester arbiter"),
    maxConcurrent: 2,
    conflictsWith: ["deployer"],
    requiresIsolation: true,
  },
];

/** The action type of a model call. It is how an agent thinks, so a type bounds it only by forbidding it. */
export const INFERENCE = "Infer";

/** The action type of a task's launch and of its merge, which the node does for an agent of any type. */
export const DISPATCH = "Dispatch";

const OPEN_TO_ALL = [INFERENCE, DISPATCH, "RequestCredential"];

/** Reading, and asking a person for a credential, are open to every type that does not forbid them. */
export function typeAllows(
  { allowed, forbidden }: AgentType,
  { actionType, effect }: Pick<Action, "actionType" | "effect">,
): boolean {
  if (forbidden.includes(actionType)) return false;
  return allowed === "any" || effect === "read" || allowed.includes(actionType) || OPEN_TO_ALL.includes(actionType);
}

/** The type that a credential such as `PlannerCapability` is for, if it is for one. */
export function typeOfCapability(credentialType: string, types: ReadonlyMap<string, AgentType>): string | undefined {
  const name = /^(.+)Capability$/.exec(credentialType)?.[1]?.toLowerCase();
  return name !== undefined && types.has(name) ? name : undefined;
}
