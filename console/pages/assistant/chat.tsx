import { useMutation } from "@tanstack/react-query";
import { type ReactNode, useEffect, useState } from "react";
import { clip } from "../../../src/protocols/text.ts";
import {
  ActionButton,
  Badges,
  Button,
  Card,
  call,
  Field,
  Link,
  Loaded,
  Problem,
  type ResultOf,
  Row,
  Text,
  Time,
  useAction,
  useParam,
} from "../../kit/index.ts";
import "./chat.css";

type View = ResultOf<"read_conversation">;

/** Follows the reply that is being written, with one waiting read after another. */
function useDraft({ id, messageCount: after, replying }: View): View["draft"] {
  const [draft, setDraft] = useState<View["draft"]>();
  useEffect(() => {
    let following = replying;
    const follow = async (): Promise<void> => {
      for (let revision: number | undefined; following; ) {
        const view: View = await call("read_conversation", { id, after, revision, waitSeconds: 10 });
        if (!following || !view.replying || view.messages.length > 0) return;
        revision = view.draft?.revision;
        setDraft(view.draft);
      }
    };
    setDraft(undefined);
    // The finished message comes with the page's own read, whatever happens here.
    follow().catch(() => {});
    return () => {
      following = false;
    };
  }, [id, after, replying]);
  return draft;
}

function Messages({ view }: { view: View }): ReactNode {
  const draft = useDraft(view);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it
    <div className="chat-messages" role="log" aria-label="Messages" tabIndex={0}>
      {view.replying && (
        <div className="chat-message">
          <Row>
            <span className="muted">writing…</span>
            {draft?.approvalId && <Link to="/inbox">A call waits for your approval</Link>}
          </Row>
          <Text>{draft?.text}</Text>
        </div>
      )}
      {view.messages.toReversed().map(({ id, role, content, timestamp, tools = [], scripted, labels }) => (
        <div key={id} className={`chat-message ${role === "user" ? "own" : ""}`}>
          <Row>
            <span className="muted">
              {role} · <Time at={timestamp} />
            </span>
            <Badges of={[...new Set([...tools, ...labels, ...(scripted ? ["scripted"] : [])])]} />
          </Row>
          <Text>{content}</Text>
        </div>
      ))}
    </div>
  );
}

export function Chat(): ReactNode {
  const [id, select] = useParam("id");
  const [content, setContent] = useState("");
  const live = ["thread", "personal-conversation"];
  const all = useAction("list_conversations", { limit: 200 }, { live }).data ?? [];
  const view = useAction("read_conversation", { id, limit: 1000 }, { enabled: id !== "", live });
  const send = useMutation({
    async mutationFn() {
      const to = id || (await call("start_conversation", { title: clip(content.trim(), 60).toWellFormed() })).id;
      select(to);
      await call("send_message", { id: to, content });
      setContent("");
    },
  });
  const ready = content.trim() !== "" && !send.isPending;
  const channel = id && view.data?.channelId;
  return (
    <Card>
      <Field
        label="Conversation"
        value={id}
        onChange={select}
        options={[["", "New conversation"], ...all.map(({ id, title }) => [id, title] as const)]}
      />
      {id && <Loaded query={view}>{(data) => <Messages key={id} view={data} />}</Loaded>}
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          if (ready) send.mutate();
        }}
        onKeyDown={(event) => {
          const typing = event.target instanceof HTMLTextAreaElement && !event.nativeEvent.isComposing;
          if (!typing || event.key !== "Enter" || event.shiftKey) return;
          event.preventDefault();
          event.currentTarget.requestSubmit();
        }}
      >
        <Field
          label={channel ? `Message, also sent on ${channel}` : "Message"}
          rows={3}
          value={content}
          onChange={setContent}
        />
        <Problem error={send.error} />
        <Row>
          <Button type="submit" tone="primary" disabled={!ready}>
            Send
          </Button>
          {id && view.data?.replying && (
            <ActionButton action="update_conversation" input={{ id, stop: true }}>
              Stop
            </ActionButton>
          )}
          {id && (
            <ActionButton
              action="delete_conversation"
              input={{ id }}
              confirm="Delete it, with its messages?"
              onDone={() => select("")}
            >
              Delete
            </ActionButton>
          )}
        </Row>
      </form>
    </Card>
  );
}
