/** Text from agents, tools and documents goes through these, so that nothing in it can hide or reorder what is shown. */
import { type ReactNode, useState } from "react";
import { visible } from "../../src/protocols/text.ts";
import { signal } from "./signal.ts";

/** A longer text would stall the page. The rest is one click away, and the button says how much there is. */
const SHOWN_CHARACTERS = 50_000;

export function Text({ children, mono }: { children: string | number | null | undefined; mono?: boolean }): ReactNode {
  const text = visible(String(children ?? ""));
  return <bdi className={`text ${mono ? "mono" : ""} ${/\S{36}/.test(text) ? "" : "words"}`}>{text}</bdi>;
}

function Block({ text, render }: { text: string; render(shown: string): ReactNode }): ReactNode {
  const [whole, setWhole] = useState(false);
  const rest = whole ? 0 : text.length - SHOWN_CHARACTERS;
  return (
    <>
      <pre className="block">{render(visible(rest > 0 ? text.slice(0, SHOWN_CHARACTERS) : text))}</pre>
      {rest > 0 && (
        <button type="button" className="button warn" onClick={() => setWhole(true)}>
          Show {rest.toLocaleString()} more characters
        </button>
      )}
    </>
  );
}

export function Code({ children }: { children: string }): ReactNode {
  return <Block text={children} render={(shown) => shown} />;
}

export function Json({ value }: { value: unknown }): ReactNode {
  return <Code>{JSON.stringify(value, null, 2) ?? ""}</Code>;
}

const LINE_KINDS: Readonly<Record<string, string>> = { "+": "added", "-": "removed", "@": "hunk" };

/** A unified diff. */
export function Diff({ children }: { children: string }): ReactNode {
  const lines = (shown: string): ReactNode =>
    shown
      .replace(/\n$/, "")
      .split("\n")
      .map((line, number) => (
        <span key={number} className={`line ${LINE_KINDS[line.charAt(0)] ?? ""}`}>
          {line}
          {"\n"}
        </span>
      ));
  return <Block text={children} render={lines} />;
}

const clock = signal(0);
setInterval(() => clock.set(Date.now()), 10_000);
const relative = new Intl.RelativeTimeFormat("en", { style: "short" });
const UNITS = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
] as const;

function fromNow(date: Date): string {
  const ms = date.getTime() - Date.now();
  const [unit, size] = UNITS.find(([, each]) => Math.abs(ms) >= each) ?? [];
  if (unit && size) return relative.format(Math.round(ms / size), unit);
  return ms > 5000 ? "in under a minute" : "just now";
}

/** "5 min. ago", or with `exact` the time of day, and the date unless it is today. */
export function Time({ at, exact }: { at: string | number | null | undefined; exact?: boolean }): ReactNode {
  clock.use();
  const date = new Date(at ?? Number.NaN);
  if (Number.isNaN(date.getTime())) return null;
  const day = date.toDateString() === new Date().toDateString() ? undefined : "short";
  return (
    <time dateTime={date.toISOString()} title={date.toLocaleString()}>
      {exact ? date.toLocaleString([], { dateStyle: day, timeStyle: "medium", hourCycle: "h23" }) : fromNow(date)}
    </time>
  );
}
