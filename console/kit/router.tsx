import type { ComponentProps, ComponentType, ReactNode } from "react";
import { signal } from "./signal.ts";

export interface PageDefinition {
  readonly title: string;
  /** Its place in the menu: Inbox is 10, and from 50 up each ten is a section (shell/menu.tsx). Without one it is not in the menu. */
  readonly order?: number;
  readonly component: ComponentType;
  /** Shown beside its name in the menu. */
  readonly badge?: ComponentType;
}

/** The default export of `pages/NAME.tsx`, which is served at `/console/NAME`. */
export const definePage = (page: PageDefinition): PageDefinition => page;

const address = signal(location.href);
addEventListener("popstate", () => address.set(location.href));

/** `to` is a path within the console, such as `/activity?agent=coder`. */
export function navigate(to: string, { replace = false } = {}): void {
  history[replace ? "replaceState" : "pushState"](null, "", `/console${to}`);
  address.set(location.href);
}

export function usePageName(): string {
  return new URL(address.use()).pathname.split("/")[2] || "inbox";
}

/** State that is kept in the address, so that it survives a reload and can be linked to. Empty when unset. */
export function useParam(name: string): [string, (value: string) => void] {
  const set = (value: string): void => {
    const url = new URL(location.href);
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
    navigate(url.pathname.replace("/console", "") + url.search, { replace: true });
  };
  return [new URL(address.use()).searchParams.get(name) ?? "", set];
}

export function Link({
  to,
  params,
  ...rest
}: { to: string; params?: Record<string, string> } & ComponentProps<"a">): ReactNode {
  const target = params ? `${to}?${new URLSearchParams(params)}` : to;
  return (
    <a
      {...rest}
      href={`/console${target}`}
      onClick={(event) => {
        if (event.metaKey || event.ctrlKey || event.shiftKey) return;
        event.preventDefault();
        navigate(target);
      }}
    />
  );
}
