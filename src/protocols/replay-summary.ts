interface Summary {
  readonly calls: number;
  readonly changed: number;
  readonly unchecked: number;
  readonly groups: readonly {
    readonly agent: string;
    readonly rule: string;
    readonly from: string;
    readonly to: string;
    readonly count: number;
    readonly calls: readonly { readonly id: string; readonly at: string; readonly action: string }[];
  }[];
}

/** A replay in words, for `ambit replay` and `ambit apply`. */
export function describeReplay({ calls, changed, unchecked, groups }: Summary): string[] {
  return [
    `${changed} of ${calls} recorded calls would be decided differently.`,
    ...groups.flatMap(({ agent, rule, from, to, count, calls: shown }) => [
      `  ${agent}: ${count} from ${from} to ${to}, by ${rule}`,
      ...shown.map(({ id, at, action }) => `    ${at}  ${action}  ${id}`),
      ...(count > shown.length ? [`    and ${count - shown.length} more`] : []),
    ]),
    ...(unchecked > 0 ? [`${unchecked} could not be checked: the action or input has gone.`] : []),
  ];
}
