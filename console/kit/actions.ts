import {
  keepPreviousData,
  type UseMutationResult,
  type UseQueryResult,
  useMutation,
  useQuery,
} from "@tanstack/react-query";
import type { ActionName, InputOf, ResultOf } from "../../src/client/client.ts";
import { refresh } from "./live.ts";
import { call } from "./session.ts";

export interface ReadOptions {
  /** By default it is read again after any change. Name topics (`log`, or what `tx.announce` sends), or `false` for never. */
  readonly live?: boolean | readonly string[];
  readonly enabled?: boolean;
  /** Also read on a timer, for what changes without an announcement. */
  readonly everyMs?: number;
  /** Go on showing the last result while another input loads, as for a filter. */
  readonly keep?: boolean;
}

/** The result of a `read` action, kept current. */
export function useAction<Name extends ActionName>(
  name: Name,
  input: InputOf<Name>,
  { live = true, enabled = true, everyMs, keep }: ReadOptions = {},
): UseQueryResult<ResultOf<Name>> {
  return useQuery({
    queryKey: [name, input],
    queryFn: async () => (await call(name, input)) ?? null,
    meta: { live },
    enabled,
    refetchInterval: everyMs,
    refetchIntervalInBackground: true,
    refetchOnWindowFocus: live !== false,
    // Inputs that change all day would otherwise pile up in the cache.
    gcTime: 30_000,
    placeholderData: keep ? keepPreviousData : undefined,
  }) as UseQueryResult<ResultOf<Name>>;
}

/** The names of the configured agents, once they have loaded. */
export function useAgentNames(): string[] | undefined {
  return useAction("list_agents", {}, { live: ["config"] }).data?.map(({ name }) => name);
}

/** For an action that changes something: `.mutate(input)`, `.isPending`, `.error`, `.data`. */
export function useCommand<Name extends ActionName>(
  name: Name,
): UseMutationResult<ResultOf<Name>, Error, InputOf<Name>> {
  return useMutation({ mutationFn: (input: InputOf<Name>) => call(name, input), onSettled: () => refresh() });
}
