import type { ReactNode } from "react";
import { alarmText } from "../../src/features/witness/alarm.ts";
import {
  ActionButton,
  Badge,
  Card,
  Code,
  Dialog,
  definePage,
  Empty,
  Facts,
  Json,
  Loaded,
  Notice,
  Page,
  type ResultOf,
  Stack,
  Table,
  Text,
  Time,
  useAction,
  useParam,
} from "../kit/index.ts";

type Attempt = ResultOf<"list_delegations">[number];

/** Cosignatures and time-outs come without a call by the operator. */
const POLLED = { everyMs: 5000 };

function Peers(): ReactNode {
  const peers = useAction("list_peers", {});
  const pins = useAction("delegation_status", {}).data?.peers;
  const witness = useAction("witness_status", {}, POLLED).data;
  const pinOf = (name: string) => pins?.find((pin) => pin.name === name);
  const logOf = (name: string): ReactNode => {
    const seen = witness?.witnessed.find(({ peer }) => peer === name);
    return (
      seen && <Badge tone={seen.alarm ? "bad" : "good"}>{seen.alarm ? seen.status : `${seen.size} witnessed`}</Badge>
    );
  };
  return (
    <Card title="Paired nodes">
      {witness?.witnessed.map(
        ({ peer, alarm }) =>
          alarm && (
            <Notice key={peer} tone="bad">
              {alarmText(peer, alarm)}
            </Notice>
          ),
      )}
      <Loaded query={peers}>
        {({ peers }) => (
          <Table
            rows={peers}
            rowKey={(peer) => peer.name}
            empty={<Empty title="No peers yet" command="ambit peer invite NAME" />}
            wideOnly={["Trust", "Roles here", "Offers", "Fingerprint"]}
            columns={{
              Peer: (peer) => peer.name,
              Status: (peer) => <Badge>{peer.status}</Badge>,
              Trust: (peer) => peer.trust,
              "Roles here": (peer) => peer.roles.join(", "),
              Offers: (peer) => pinOf(peer.name)?.capabilities.join(", "),
              Fingerprint: (peer) => <Text mono>{peer.fingerprint ?? pinOf(peer.name)?.nodeId ?? ""}</Text>,
              "Its log": (peer) => logOf(peer.name),
            }}
          />
        )}
      </Loaded>
    </Card>
  );
}

function Documents({ attemptId }: { attemptId: string }): ReactNode {
  const evidence = useAction("delegation_evidence", { attemptId, log: false }, { live: false });
  return (
    <Loaded query={evidence}>
      {({ delegation, receipt, result }) => (
        <Stack>
          <Code>{`ambit evidence export ${attemptId} FOLDER`}</Code>
          {typeof result === "string" && (
            <Card title="Result">
              <Code>{result}</Code>
            </Card>
          )}
          <Card title="Receipt">
            <Json value={JSON.parse(receipt)} />
          </Card>
          <Card title="Delegation">
            <Json value={JSON.parse(delegation)} />
          </Card>
        </Stack>
      )}
    </Loaded>
  );
}

function Details({ attempt, onClose }: { attempt: Attempt; onClose(): void }): ReactNode {
  const { attemptId, direction, peer, capability, status, failure, deadline, digest, hasReceipt } = attempt;
  return (
    <Dialog side title={capability} onClose={onClose}>
      <Facts
        of={{
          [direction === "issued" ? "To" : "From"]: peer,
          Status: <Badge>{status}</Badge>,
          Reason: failure && `${failure.message} [${failure.code}]`,
          Deadline: <Time at={deadline} />,
          Digest: <Text mono>{digest}</Text>,
        }}
      />
      {direction === "issued" && status === "pending" && (
        <ActionButton action="halt_delegation" input={{ attemptId }} confirm="Stop this work?">
          Halt
        </ActionButton>
      )}
      {hasReceipt && <Documents attemptId={attemptId} />}
    </Dialog>
  );
}

function Delegations(): ReactNode {
  const attempts = useAction("list_delegations", {}, POLLED);
  const [opened, open] = useParam("attempt");
  const chosen = attempts.data?.find(({ digest }) => digest === opened);
  return (
    <Card title="Delegations" hint="The latest 100. Choose one for its signed receipt.">
      <Loaded query={attempts}>
        {(rows) => (
          <Table
            rows={rows}
            rowKey={(row) => row.digest}
            onSelect={(row) => open(row.digest)}
            empty={<Empty title="Nothing has been delegated" command="ambit delegation issue PEER CAPABILITY" />}
            wideOnly={["When", "Reason"]}
            columns={{
              Capability: (row) => <Text mono>{row.capability}</Text>,
              Peer: (row) => `${row.direction === "issued" ? "to" : "from"} ${row.peer}`,
              Status: (row) => <Badge>{row.status}</Badge>,
              Reason: (row) => row.failure?.code,
              When: (row) => <Time at={row.at} />,
            }}
          />
        )}
      </Loaded>
      {chosen && <Details attempt={chosen} onClose={() => open("")} />}
    </Card>
  );
}

function PeersPage(): ReactNode {
  return (
    <Page title="Peers" hint="Other nodes, the work given to and by them, and its receipts.">
      <Peers />
      <Delegations />
    </Page>
  );
}

export default definePage({ title: "Peers", order: 70, component: PeersPage });
