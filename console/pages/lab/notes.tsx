import type { ReactNode } from "react";
import { visibleLine } from "../../../src/protocols/text.ts";
import { Loaded, Text, useAction } from "../../kit/index.ts";

/** What assistants have noted on a decision of the lab. `children` gets the latest note, to suggest as the reason. */
export function LabNotes({ id, children }: { id: string; children(latest: string): ReactNode }): ReactNode {
  return (
    <Loaded query={useAction("get_entity", { id })}>
      {(decision) => {
        const notes = decision.type === "decision" ? decision.notes : [];
        return (
          <>
            {notes.length > 0 && (
              <>
                <h3>Notes</h3>
                <Text>{notes.map(({ by, text }) => `${by}: ${visibleLine(text)}`).join("\n")}</Text>
              </>
            )}
            {children(visibleLine(notes.at(-1)?.text ?? ""))}
          </>
        );
      }}
    </Loaded>
  );
}
