import type { Check } from "../../kernel/gate/checks.ts";
import { LABEL_RULE } from "../../kernel/labels.ts";
import { isObject } from "../../protocols/json.ts";
import { type Sources, sourceSettings } from "../../services/sources/index.ts";
import { splitPath } from "../../services/sources/paths.ts";
import { isFolder } from "../../services/sources/settings.ts";
import { knowledgeFor, knowledgeId } from "./knowledge.ts";
import { viewer } from "./view.ts";

const message =
  "This run has read confidential content, and this source is outside the node, so the question would leave it.";

/** Reading is not `egress`, but a question to a remote source does leave the node. */
export function remoteSourceCheck(sources: Sources): Check {
  return {
    name: "remote-source",
    appliesTo: (action, config) =>
      action.effect === "read" &&
      !action.mcpTool &&
      !Object.values(config.read(sourceSettings).sources).every(isFolder),
    decide({ caller, input }) {
      if (!caller.taint.labels.includes("confidential") || !isObject(input)) return undefined;
      const { source, path, targetNodeId } = input;
      const target = typeof targetNodeId === "string" ? knowledgeId(targetNodeId) : undefined;
      const view = knowledgeFor(caller).find(({ id }) => id === target);
      const named = [source, typeof path === "string" && splitPath(path)[0], view?.source];
      const leaves = named.some(
        (name) =>
          typeof name === "string" &&
          sources.registry.find(view ? viewer(caller, view) : caller, name)?.adapter?.remote,
      );
      return leaves ? [{ decision: "ask", rule: `${LABEL_RULE}confidential`, message }] : undefined;
    },
  };
}
