/** Action types as morphisms between kinds of state. `World` is always there; anything else must be made before it is used. */

export const WORLD = "World";

export interface Signature {
  readonly domain: readonly string[];
  readonly codomain: readonly string[];
}

/** An object that is on the left and not on the right is used up. */
const SIGNATURES = new Map(
  Object.entries({
    EmitPlan: "World > Plan",
    RevisePlan: "Plan > Plan",
    Store: "World > Item",
    Version: "Item > Item",
    Act: "World > Effect",
    Deploy: "World > Effect",
    Scale: "World > Effect",
    ReportOutcome: "Effect > Effect Outcome",
    RollbackAction: "Effect > World",
    CreateEnclave: "World > Enclave",
    SealEnclave: "Enclave > Enclave",
    DestroyEnclave: "Enclave > World",
    Checkpoint: "World > Checkpoint",
    Resume: "Checkpoint > Checkpoint",
    Delegate: "World > Delegation",
    Aggregate: "Delegation > World",
    StartWorkflow: "World > Workflow",
    CompleteWorkflow: "Workflow > World",
  }).map(([actionType, text]): [string, Signature] => {
    const [domain = [], codomain = []] = text.split(" > ").map((side) => side.split(" "));
    return [actionType, { domain, codomain }];
  }),
);

export const signatureOf = (actionType: string): Signature =>
  SIGNATURES.get(actionType) ?? { domain: [WORLD], codomain: [WORLD] };

/** The category view of some affordances. It lists the pairs in which the first makes what the second needs. */
export function categoryOf(affordances: readonly { readonly id: string; readonly actionType: string }[]) {
  const morphisms = affordances.map(({ id, actionType }) => ({
    id: `morphism-${id}`,
    name: actionType,
    ...signatureOf(actionType),
    affordanceRef: id,
    hyperedgeRef: `edge-${id}`,
  }));
  const composition = morphisms
    .filter(({ domain }) => !domain.includes(WORLD))
    .flatMap((second) =>
      morphisms
        .filter(({ codomain }) => second.domain.every((object) => codomain.includes(object)))
        .map((first) => ({ of: [first.id, second.id], composite: `${first.id};${second.id}` })),
    );
  const objects = new Set(morphisms.flatMap(({ domain, codomain }) => [...domain, ...codomain]));
  return { objects: [...objects].map((id) => ({ id })), morphisms, composition };
}
