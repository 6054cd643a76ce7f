import { Component, type ReactNode, useEffect } from "react";
import icon from "../icon.svg";
import {
  ActionButton,
  Empty,
  Link,
  Notice,
  Page,
  type PageDefinition,
  Problem,
  Text,
  useAction,
  usePageName,
} from "../kit/index.ts";
import { connection, follow, queries } from "../kit/live.ts";
import { forgetSession, session, signInProblem } from "../kit/session.ts";
import { signal } from "../kit/signal.ts";
import { Menu } from "./menu.tsx";
import { Switches } from "./switches.tsx";

const PAGES = new Map(
  Object.entries(import.meta.glob<PageDefinition>("../pages/*.tsx", { eager: true, import: "default" })).map(
    ([file, page]) => [file.slice("../pages/".length, -".tsx".length), page],
  ),
);

const hidden = signal(document.hidden);
document.addEventListener("visibilitychange", () => hidden.set(document.hidden));

/** A page that fails must not take the kill switches with it. */
class Contained extends Component<{ children: ReactNode }, { error?: unknown }> {
  override state: { error?: unknown } = {};

  static getDerivedStateFromError(error: unknown): { error: unknown } {
    return { error };
  }

  override render(): ReactNode {
    if (!this.state.error) return this.props.children;
    return (
      <Page title="This page failed" hint="Reload to try again.">
        <Problem error={this.state.error} />
      </Page>
    );
  }
}

function SignIn(): ReactNode {
  const problem = signInProblem.use();
  return (
    <main className="sign-in card">
      <img src={icon} alt="" width={40} height={40} />
      <h1>Sign in to Ambit</h1>
      {problem && <Notice tone="warn">{problem}</Notice>}
      <p className="muted">
        Run this in your project's folder. It opens a link that works once, and this tab then signs in too.
      </p>
      <pre className="block">ambit open</pre>
    </main>
  );
}

function Shell({ token }: { token: string }): ReactNode {
  const name = usePageName();
  const page = PAGES.get(name);
  const [state, isHidden] = [connection.use(), hidden.use()];
  const node = useAction("node_status", {}, { live: ["config", "controls"] }).data;
  const me = useAction("whoami", {}, { live: false }).data;
  const waiting = useAction("list_inbox", {}, { live: ["inbox"], everyMs: 10_000 }).data?.length;

  // A browser allows six connections to a host, so tabs in the background give theirs up and only poll the inbox.
  useEffect(() => {
    const stop = new AbortController();
    if (!isHidden) void follow(token, stop.signal);
    return () => stop.abort();
  }, [token, isHidden]);
  useEffect(() => {
    document.title = `${waiting ? `(${waiting}) ` : ""}${page?.title ?? "Not found"} · ${node?.name ?? "Ambit"}`;
  }, [waiting, page, node?.name]);

  const signOut = (): void => {
    forgetSession(token);
    queries.clear();
  };
  return (
    <div className="shell">
      <header>
        <Link to="/inbox" className="brand">
          <img src={icon} alt="Ambit" width={22} height={22} />
          <Text>{node?.name}</Text>
        </Link>
        <span className={`connection ${state}`} role="status">
          {{ connecting: "Connecting", live: "Live", lost: "Reconnecting" }[state]}
        </span>
        <Switches state={node?.controls["*"]} />
      </header>
      <Menu pages={[...PAGES]} current={name}>
        {me && (
          <ActionButton action="revoke_token" input={{ id: me.run }} onDone={signOut} className="sign-out">
            Sign out
          </ActionButton>
        )}
      </Menu>
      <main>
        {state === "lost" && <Notice tone="warn">The node is not answering, so this page may be out of date.</Notice>}
        <Contained key={name}>{page ? <page.component /> : <Empty title="There is no such page" />}</Contained>
      </main>
    </div>
  );
}

export function App(): ReactNode {
  const token = session.use();
  return token ? <Shell key={token} token={token} /> : <SignIn />;
}
