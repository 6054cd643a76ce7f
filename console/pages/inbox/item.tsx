import { type ReactNode, useEffect, useId, useState } from "react";
import type { InboxItem } from "../../../src/kernel/inbox/inbox.ts";
import { isObject } from "../../../src/protocols/json.ts";
import { clip } from "../../../src/protocols/text.ts";
import {
  Badges,
  Button,
  Card,
  Field,
  Link,
  Loaded,
  Notice,
  Problem,
  Row,
  Text,
  Time,
  useAction,
  useCommand,
} from "../../kit/index.ts";
import { LabNotes } from "../lab/notes.tsx";
import { LogIn } from "../servers/log-in.tsx";
import { Arguments } from "./arguments.tsx";
import { useKeys } from "./keys.ts";

/** An item can take another's place at any moment. A click or key that was meant for the last one must not decide it. */
const UNREAD_MS = 500;

const SCOPES = [
  ["once", "Once"],
  ["run", "For this run"],
  ["always", "Always"],
] as const;
type Scope = (typeof SCOPES)[number][0];

function Reads({ run }: { run: string }): ReactNode {
  return (
    <Loaded query={useAction("list_run_reads", { run }, { live: ["labels", "inbox"] })}>
      {({ labels, reads, more }) => (
        <>
          <Row>
            <h3>What this run has read</h3>
            <Badges of={labels} />
          </Row>
          {reads.length > 0 && (
            <ul className="reads">
              {reads.map(({ id, at, action, input }) => (
                <li key={id}>
                  <Link to="/activity" params={{ call: id }}>
                    <Text mono>{action}</Text>
                  </Link>
                  <Text mono>{input}</Text>
                  <Time at={at} />
                </li>
              ))}
            </ul>
          )}
          {(more || reads.length === 0) && (
            <p className="muted">{more ? "Earlier calls are in Activity." : "Nothing through Ambit."}</p>
          )}
        </>
      )}
    </Loaded>
  );
}

function Decision({ item: { id, kind, input }, suggested = "" }: { item: InboxItem; suggested?: string }): ReactNode {
  const [approval, denial] = [useCommand("approve"), useCommand("deny")];
  const [reason, setReason] = useState(suggested);
  const [scope, setScope] = useState<Scope>("once");
  const [limit, setLimit] = useState({ argument: "", under: "" });
  const [seen, setSeen] = useState(false);
  const reasonField = useId();
  useEffect(() => {
    const timer = setTimeout(setSeen, UNREAD_MS, true);
    return () => clearTimeout(timer);
  }, []);

  const texts = new Map(
    Object.entries(isObject(input) ? input : {}).flatMap(([name, value]) =>
      typeof value === "string" ? [[name, value] as const] : [],
    ),
  );
  const ready = seen && [approval, denial].every(({ isIdle, isError }) => isIdle || isError);
  const limits = scope !== "once" && limit.argument ? [limit] : [];
  const approve = (): unknown => ready && approval.mutate({ id, scope, limits, reason: reason || undefined });
  const deny = (): unknown => ready && denial.mutate({ id, reason: reason || undefined });
  useKeys({ a: approve, d: deny, r: () => document.getElementById(reasonField)?.focus() });

  return (
    <div className="decision stack">
      <Row>
        <Field id={reasonField} label="Reason" placeholder="Optional" value={reason} onChange={setReason} />
        {kind === "call" && (
          <Field label="Approve" options={SCOPES} value={scope} onChange={(value) => setScope(value as Scope)} />
        )}
        {scope !== "once" && texts.size > 0 && (
          <Field
            label="Limited by"
            options={[["", "Nothing"], ...[...texts.keys()].map((name) => [name, clip(name, 40)] as const)]}
            value={limit.argument}
            onChange={(argument) =>
              setLimit({ argument, under: texts.get(argument)?.replace(/(?<=.)\/[^/]*$/, "") ?? "" })
            }
          />
        )}
        {limits.length > 0 && (
          <Field label="At or under" value={limit.under} onChange={(under) => setLimit({ ...limit, under })} />
        )}
        <Row>
          <Button tone="danger" disabled={!ready} onClick={deny} aria-label="Deny" aria-keyshortcuts="d">
            Deny <kbd>d</kbd>
          </Button>
          <Button tone="primary" disabled={!ready} onClick={approve} aria-label="Approve" aria-keyshortcuts="a">
            Approve <kbd>a</kbd>
          </Button>
        </Row>
      </Row>
      <Problem error={approval.error ?? denial.error} />
    </div>
  );
}

export function Item({ item }: { item: InboxItem }): ReactNode {
  const { agent, action, input, kind, reasons, run } = item;
  const title = (
    <>
      <Text>{agent}</Text> <span className="muted">{kind === "call" ? "wants to call" : "asks about"}</span>{" "}
      <Text>{action}</Text>
    </>
  );
  const hint = (
    <>
      Asked <Time at={item.createdAt} /> · expires <Time at={item.expiresAt} />
    </>
  );
  return (
    <Card title={title} hint={hint}>
      {reasons.map(({ rule, message }) => (
        <Notice key={rule + message} tone="warn">
          <Text>{message}</Text> <Text mono>{`(${rule})`}</Text>
        </Notice>
      ))}
      <h3>{kind === "call" ? "Arguments" : "Details"}</h3>
      <Arguments input={input} />
      {run && <Reads run={run} />}
      {kind === "server-login" && isObject(input) ? (
        <LogIn server={String(input.server)} dismisses={item.id} />
      ) : kind.startsWith("lab_") ? (
        <LabNotes id={item.id}>{(latest) => <Decision item={item} suggested={latest} />}</LabNotes>
      ) : (
        <Decision item={item} />
      )}
    </Card>
  );
}
