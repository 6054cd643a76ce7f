import { useEffect, useRef, useState } from "react";
import type { Change, Clock, Item, Target } from "../../../src/features/shared-graphs/model.ts";
import type { Participant } from "../../../src/features/shared-graphs/presence.ts";
import { call } from "../../kit/index.ts";
import { session } from "../../kit/session.ts";

const RETRY_MS = 1000;

export interface LiveGraph extends Record<Target, ReadonlyMap<string, Item>> {
  readonly vectorClock: Clock;
  /** Everyone but this tab. */
  readonly others: readonly Participant[];
  readonly connected: boolean;
}

type Frame =
  | { type: "auth" | "ping" | "context_reset" | "error"; payload: unknown }
  | { type: "auth_success"; payload: { replicaId: string } }
  | { type: "subscribed"; payload: { channel: string; participants: Participant[] } }
  | { type: "context_change"; payload: { change: Change } }
  | { type: "presence_update"; payload: Participant };

/** Follows a graph over one socket, until `close`. `closed` is told if the socket ends by itself. */
function follow(contextId: string, selected: () => string, show: (graph: LiveGraph) => void, closed: () => void) {
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/ws`);
  const items = { node: new Map<string, Item>(), edge: new Map<string, Item>() };
  const others = new Map<string, Participant>();
  let [version, vectorClock, self, turn, timer] = [-1, {} as Clock, "", Promise.resolve(), 0];
  const send = (type: string, payload: object): void => socket.send(JSON.stringify({ type, payload }));
  const point = (): void => {
    if (!self || socket.readyState !== WebSocket.OPEN) return;
    send("presence_update", { contextId, presence: selected() ? { cursor: { nodeId: selected() } } : {} });
  };
  const load = async (): Promise<void> => {
    const whole = await call("read_graph", { id: contextId });
    ({ version, vectorClock } = whole);
    for (const target of ["node", "edge"] as const)
      items[target] = new Map(whole.graph[`${target}s`].map((item) => [item.id, item]));
  };
  const see = (participant: Participant): void => {
    if (participant.presence.state === "offline") others.delete(participant.replicaId);
    else if (participant.replicaId !== self) others.set(participant.replicaId, participant);
  };
  const handle = async ({ type, payload }: Frame): Promise<void> => {
    if (type === "auth") return send("auth", { token: session.get() });
    if (type === "error") return socket.close();
    if (type === "ping") return point();
    if (type === "auth_success") {
      self = payload.replicaId;
      for (const channel of ["context", "presence"]) send("subscribe", { channel, contextId });
      return point();
    }
    if (type === "presence_update") see(payload);
    else if (type === "subscribed" && payload.channel === "presence") payload.participants.forEach(see);
    else if (type === "subscribed" || type === "context_reset") await load();
    else if (type === "context_change" && payload.change.version > version) {
      const { targetType, targetId, newValue } = payload.change;
      ({ version, vectorClock } = payload.change);
      if (newValue) items[targetType].set(targetId, newValue);
      else items[targetType].delete(targetId);
    }
    // A burst of frames is drawn once.
    timer ||= window.setTimeout(() => {
      timer = 0;
      show({
        node: new Map(items.node),
        edge: new Map(items.edge),
        vectorClock,
        others: [...others.values()],
        connected: true,
      });
    }, 10);
  };
  socket.onmessage = ({ data }: MessageEvent<string>) => {
    turn = turn.then(() => handle(JSON.parse(data) as Frame)).catch(() => socket.close());
  };
  socket.onclose = () => {
    clearTimeout(timer);
    closed();
  };
  const close = (): void => {
    socket.onclose = null;
    socket.close();
  };
  return { point, close };
}

/** A graph's content and participants, kept current. The others are told which node is selected here. */
export function useLiveGraph(id: string, selected: string): LiveGraph {
  const [graph, setGraph] = useState<LiveGraph>({
    node: new Map(),
    edge: new Map(),
    vectorClock: {},
    others: [],
    connected: false,
  });
  const link = useRef<ReturnType<typeof follow>>(undefined);
  const selection = useRef(selected);
  useEffect(() => {
    let retry = 0;
    const open = (): void => {
      link.current = follow(
        id,
        () => selection.current,
        setGraph,
        () => {
          setGraph((last) => ({ ...last, others: [], connected: false }));
          retry = window.setTimeout(open, RETRY_MS);
        },
      );
    };
    open();
    return () => {
      clearTimeout(retry);
      link.current?.close();
    };
  }, [id]);
  useEffect(() => {
    selection.current = selected;
    link.current?.point();
  }, [selected]);
  return graph;
}

export const labelOf = ({ data, id }: Item): string =>
  [data.label, data.name, data.title].find((value) => typeof value === "string") ?? id;
