import type { ReactNode } from "react";
import { ActionButton, Button, Problem, Row, useCommand } from "../../kit/index.ts";

/** Begins an OAuth login to a server. `dismisses` is the inbox item that asked for it. */
export function LogIn({ server, dismisses }: { server: string; dismisses?: string }): ReactNode {
  const login = useCommand("login_server");
  return (
    <>
      <Row>
        <Button tone="primary" disabled={login.isPending} onClick={() => login.mutate({ server })}>
          Log in
        </Button>
        {dismisses && (
          <ActionButton action="deny" input={{ id: dismisses }}>
            Dismiss
          </ActionButton>
        )}
        {login.data && (
          <a href={login.data.url} target="_blank" rel="noreferrer">
            Continue at {new URL(login.data.url).host}
          </a>
        )}
      </Row>
      <Problem error={login.error} />
    </>
  );
}
