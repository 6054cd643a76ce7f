import type { ReactNode } from "react";
import { ActionButton, Badge, Row } from "../kit/index.ts";

/** The kill switches of one agent, or without one of the whole node. Stopping asks no question: it is for emergencies. */
export function Switches({ agent, state }: { agent?: string; state: "paused" | "halted" | undefined }): ReactNode {
  return (
    <Row>
      {state && <Badge>{state}</Badge>}
      {state ? (
        <ActionButton key="resume" action="resume" input={{ agent }} tone="primary">
          Resume
        </ActionButton>
      ) : (
        <ActionButton key="pause" action="pause" input={{ agent }} title="Refuse new calls. What is running finishes.">
          {agent ? "Pause agent" : "Pause"}
        </ActionButton>
      )}
      <ActionButton
        action="halt"
        input={{ agent }}
        tone="danger"
        disabled={state === "halted"}
        title="Cancel running calls and work, and offer nothing."
      >
        {agent ? "Halt agent" : "Hard stop"}
      </ActionButton>
    </Row>
  );
}
