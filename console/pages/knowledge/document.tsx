import { type ReactNode, useState } from "react";
import { Button, Code, Dialog, Facts, Link, Loaded, Stack, Text, useAction, useParam } from "../../kit/index.ts";

/** Files change without a word in the node's log, so these views ask again now and then. */
export const POLLED = { live: false, everyMs: 5000 } as const;

/** Paths that open in the reader. */
export function Paths({ of }: { of: readonly string[] }): ReactNode {
  const here = Object.fromEntries(new URLSearchParams(location.search));
  return of.map((path) => (
    <div key={path}>
      <Link to="/knowledge" params={{ ...here, path }}>
        <Text mono>{path}</Text>
      </Link>
    </div>
  ));
}

function Pages({ path }: { path: string }): ReactNode {
  const [offset, setOffset] = useState(0);
  const page = useAction("read_source", { path, offset }, { live: false });
  const { links = [], backlinks = [] } = useAction("source_graph", { path }, { live: false }).data ?? {};
  return (
    <Loaded query={page}>
      {({ text, digest, nextOffset }) => (
        <Stack>
          <Facts
            of={{
              Digest: digest,
              Links: links.length > 0 && <Paths of={links} />,
              Backlinks: backlinks.length > 0 && <Paths of={backlinks} />,
            }}
          />
          <Code>{text}</Code>
          {nextOffset !== undefined && <Button onClick={() => setOffset(nextOffset)}>Next page</Button>}
        </Stack>
      )}
    </Loaded>
  );
}

export function Reader(): ReactNode {
  const [path, setPath] = useParam("path");
  return (
    path && (
      <Dialog side title={path} onClose={() => setPath("")}>
        <Pages key={path} path={path} />
      </Dialog>
    )
  );
}
