import type { ReactNode } from "react";
import {
  ActionButton,
  ActionForm,
  Badge,
  Card,
  Dialog,
  Facts,
  Field,
  Loaded,
  Notice,
  type ResultOf,
  Row,
  Stack,
  Time,
  useAction,
} from "../../kit/index.ts";

type Session = ResultOf<"session_read">;

export const turnOf = ({ route }: Pick<Session, "route">): string =>
  route.target ? `${route.target}, to ${route.intent}` : route.intent === "none" ? "" : "Yours";

export const StatusBadge = ({ status }: { status: string }): ReactNode => (
  <Badge tone={status === "needs_decision" ? "warn" : undefined}>{status.replace("_", " ")}</Badge>
);

function Story({ cards, decisions }: Session): ReactNode {
  return [...cards, ...decisions]
    .sort((a, b) => a.seq - b.seq)
    .map((entry) => (
      <Card key={entry.seq}>
        {"decision" in entry ? (
          <Facts of={{ Decided: entry.decision, Next: entry.nextOwner, When: <Time at={entry.at} /> }} />
        ) : (
          <Facts
            of={{
              From: `${entry.authorAgent} (${entry.role})`,
              Status: <StatusBadge status={entry.status ?? ""} />,
              Summary: entry.summary,
              Next: entry.nextAction,
              Question: entry.decisionRequest,
              Blockers: entry.blockers?.join("\n"),
              Artifacts: entry.artifactLinks?.join("\n"),
              When: <Time at={entry.at} />,
            }}
          />
        )}
      </Card>
    ));
}

function Controls({ id: sessionId, lock, status }: Session): ReactNode {
  return (
    <>
      <ActionForm
        action="session_decide"
        submit="Give ruling"
        input={(field) => ({ sessionId, decision: field("decision"), nextOwner: field("next") || undefined })}
      >
        <Field label="Ruling" name="decision" rows={3} required />
        <Field
          label="Who goes on"
          name="next"
          options={[["", "Whoever was waiting"], "lead", "worker", ["user", "Nobody"]]}
        />
      </ActionForm>
      <Row>
        {lock?.task && (
          <ActionButton action="session_kill" input={{ scope: "session", target: sessionId }} confirm="End its run?">
            Kill run
          </ActionButton>
        )}
        {lock && (
          <ActionButton action="session_clear_lock" input={{ sessionId }}>
            Clear lock
          </ActionButton>
        )}
        {status !== "archived" && (
          <ActionButton action="session_update" input={{ sessionId, status: "archived" }} confirm="Archive it?">
            Archive
          </ActionButton>
        )}
      </Row>
    </>
  );
}

export function SessionDetail({ id, onClose }: { id: string; onClose(): void }): ReactNode {
  const query = useAction("session_read", { sessionId: id, limit: 200 }, { live: ["session"] });
  return (
    <Dialog side title={query.data?.title ?? "Session"} onClose={onClose}>
      <Loaded query={query}>
        {(session) => (
          <Stack>
            <Facts
              of={{
                Goal: session.goal,
                Status: <StatusBadge status={session.status} />,
                Turn: turnOf(session),
                Lead: session.leadAgent,
                Worker: session.workerAgent,
                Lock: session.lock?.key,
                Branch: session.branch,
              }}
            />
            {session.problem && <Notice tone="warn">{session.problem.message}</Notice>}
            <Story {...session} />
            <Controls {...session} />
          </Stack>
        )}
      </Loaded>
    </Dialog>
  );
}
