import type { UseQueryResult } from "@tanstack/react-query";
import { type ComponentType, Fragment, type ReactNode, useEffect, useId, useRef } from "react";
import { messageOf } from "../../src/protocols/problem.ts";
import { useParam } from "./router.tsx";
import { Text } from "./text.tsx";

interface Titled {
  title: ReactNode;
  /** One line under the title. */
  hint?: ReactNode;
  /** Buttons or filters, at the right. */
  actions?: ReactNode;
  children?: ReactNode;
}

function Heading({ level: Level, title, hint, actions }: Titled & { level: "h1" | "h2" }): ReactNode {
  return (
    <div className="heading">
      <div>
        <Level>{shown(title)}</Level>
        {hint && <p className="muted">{shown(hint)}</p>}
      </div>
      {actions && <Row>{actions}</Row>}
    </div>
  );
}

export function Page({ children, ...heading }: Titled): ReactNode {
  return (
    <div className="page">
      <Heading level="h1" {...heading} />
      {children}
    </div>
  );
}

export function Card({ children, ...heading }: Partial<Titled>): ReactNode {
  return (
    <section className="card">
      {heading.title && <Heading level="h2" title="" {...heading} />}
      {children}
    </section>
  );
}

export const Row = ({ children }: { children: ReactNode }): ReactNode => <div className="row">{children}</div>;
export const Stack = ({ children }: { children: ReactNode }): ReactNode => <div className="stack">{children}</div>;
/** Its children side by side, or on a phone one above the other. */
export const Columns = ({ children }: { children: ReactNode }): ReactNode => <div className="columns">{children}</div>;

/** Says what would be here and what to do next. */
export function Empty({
  title,
  command,
  children,
}: {
  title: string;
  command?: string;
  children?: ReactNode;
}): ReactNode {
  return (
    <div className="empty">
      <strong>{title}</strong>
      {children && <p className="muted">{children}</p>}
      {command && <pre className="block">{command}</pre>}
    </div>
  );
}

export type Tone = "good" | "warn" | "bad" | "info" | "plain";

const TONES: Readonly<Record<string, RegExp>> = {
  good: /^(ok|allow|succeeded|approved|done|ready|healthy|connected|active|completed|merged|verified)$/,
  warn: /^(ask|pending|paused|warn|warning|unknown|waiting|blocked|stale|confidential|untrusted)$/,
  bad: /^(deny|denied|failed|error|fatal|halted|revoked|rejected|down)$/,
  info: /^(started|running|starting|connecting|working)$/,
};

/** A status word. Common ones get their colour without a `tone`. */
export function Badge({ tone, children }: { tone?: Tone; children: string | number }): ReactNode {
  const colour = tone ?? Object.keys(TONES).find((each) => TONES[each]?.test(String(children)));
  return (
    <span className={`badge ${colour ?? "plain"}`}>
      <Text>{children}</Text>
    </span>
  );
}

export const Badges = ({ of }: { of: readonly string[] }): ReactNode =>
  of.map((word) => <Badge key={word}>{word}</Badge>);

export function Notice({ tone = "info", children }: { tone?: Tone; children: ReactNode }): ReactNode {
  return (
    <div className={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      {shown(children)}
    </div>
  );
}

/** Shows nothing unless there is an error. */
export function Problem({ error }: { error: unknown }): ReactNode {
  return error ? <Notice tone="bad">{messageOf(error)}</Notice> : null;
}

export const Loading = (): ReactNode => <p className="muted loading">Loading…</p>;

/** Renders a query's result once there is one, and its refusal otherwise. */
export function Loaded<T>({ query, children }: { query: UseQueryResult<T>; children(data: T): ReactNode }): ReactNode {
  if (query.data !== undefined) return children(query.data);
  return query.error ? <Problem error={query.error} /> : <Loading />;
}

/** Strings are shown as safe text. */
export const shown = (value: ReactNode): ReactNode => (typeof value === "string" ? <Text>{value}</Text> : value);

/** Names and values. Empty ones are left out. */
export function Facts({ of }: { of: Readonly<Record<string, ReactNode>> }): ReactNode {
  return (
    <dl className="facts">
      {Object.entries(of)
        .filter(([, value]) => value || value === 0)
        .map(([name, value]) => (
          <Fragment key={name}>
            <dt>{shown(name)}</dt>
            <dd>{shown(value)}</dd>
          </Fragment>
        ))}
    </dl>
  );
}

export function Tabs<Name extends string>(props: {
  tabs: readonly Name[];
  value: string;
  onChange(tab: Name): void;
}): ReactNode {
  return (
    <div className="tabs">
      {props.tabs.map((tab) => (
        <button
          key={tab}
          type="button"
          aria-pressed={tab === (props.value || props.tabs[0])}
          onClick={() => props.onChange(tab)}
        >
          {shown(tab)}
        </button>
      ))}
    </div>
  );
}

/** Tabs, and the view of the chosen one. The choice is kept in the address as `tab`. */
export function TabbedViews({ of }: { of: Readonly<Record<string, ComponentType>> }): ReactNode {
  const [given, choose] = useParam("tab");
  const tabs = Object.keys(of);
  const tab = tabs.includes(given) ? given : (tabs[0] ?? "");
  const View = of[tab];
  return (
    <>
      <Tabs tabs={tabs} value={tab} onChange={choose} />
      {View && <View />}
    </>
  );
}

/** A modal box, or with `side` a drawer for the details of a row. It is open while it is rendered. */
export function Dialog({
  title,
  side,
  onClose,
  children,
}: Pick<Titled, "title" | "children"> & { side?: boolean; onClose(): void }): ReactNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog
      ref={dialog}
      className={side ? "drawer" : "modal"}
      aria-labelledby={id}
      closedby="any"
      onClose={(event) => event.target === dialog.current && onClose()}
    >
      <div className="stack">
        <div className="heading">
          <h2 id={id}>{shown(title)}</h2>
          <button type="button" className="button" onClick={() => dialog.current?.close()}>
            Close
          </button>
        </div>
        {children}
      </div>
    </dialog>
  );
}
