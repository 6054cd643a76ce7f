import type { z } from "zod";
import { defineSettings } from "../../kernel/config/settings.ts";
import type { Feature, Kernel } from "../../kernel/feature.ts";
import type { SourceAdapter } from "./adapter.ts";
import { sources } from "./service.ts";
import type { KindRules, KindSettings } from "./settings.ts";

export interface SourceKind<Options> extends KindRules<Options> {
  /** A `z.object` of the keys that this kind takes, besides `kind`, `description`, `readers` and `labels`. */
  readonly options: z.ZodType<Options> & { readonly shape: z.ZodRawShape };
  /** Runs for each source of this kind, once for each configuration. Connect on first use, not here. */
  open(options: Options, kernel: Kernel, name: string): SourceAdapter;
}

/** A feature that adds one `kind` to `sources:`. List it among the node's features. */
export function defineSourceKind<Options>(definition: SourceKind<Options>): Feature {
  const settings: KindSettings = { ...defineSettings({}), sourceKind: definition };
  return {
    name: `source-kind:${definition.kind}`,
    settings,
    create(kernel) {
      kernel
        .use(sources)
        .registry.addKind(definition.kind, (entry, name) =>
          definition.open(definition.options.parse(entry), kernel, name),
        );
      return {};
    },
  };
}
