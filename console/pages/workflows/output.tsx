import { type ReactNode, useEffect, useState } from "react";
import { ActionButton, Badge, Code, Loaded, Notice, Row, Stack, Text, useAction } from "../../kit/index.ts";

/** A run's output as it grows. Only what is new is fetched. */
export function RunOutput({ id }: { id: string }): ReactNode {
  const [seen, setSeen] = useState({ text: "", next: 0 });
  const page = useAction("task_output", { id, after: seen.next }, { live: ["task", "task-output"], keep: true });
  const { output = "", next = 0 } = page.data ?? {};
  useEffect(
    () => setSeen((before) => (next > before.next ? { text: before.text + output, next } : before)),
    [output, next],
  );
  return (
    <Loaded query={page}>
      {({ status, agent, runner, attempt, waiting, error }) => (
        <Stack>
          <Row>
            <Badge>{status}</Badge>
            <Text>{`${agent} on ${runner}, attempt ${attempt}`}</Text>
            {(status === "running" || status === "queued") && (
              <ActionButton action="kill_tasks" input={{ id }} confirm="Kill this run?">
                Kill
              </ActionButton>
            )}
          </Row>
          {(waiting ?? error) && <Notice tone="warn">{(waiting ?? error)?.message}</Notice>}
          <Code>{seen.text || "No output."}</Code>
        </Stack>
      )}
    </Loaded>
  );
}
