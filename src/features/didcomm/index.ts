/** DIDComm v2 between peers: trust ping, basic messages, delegations and FederateContext. */
import { randomUUID } from "node:crypto";
import type { Signatures } from "../../kernel/action.ts";
import type { Feature, Finding } from "../../kernel/feature.ts";
import type { Plaintext } from "../../protocols/didcomm/message.ts";
import { MEDIA_TYPES } from "../../protocols/didcomm/wire.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { GiveUp, isTransient, outbox } from "../../services/outbox/index.ts";
import { type Peer, peers } from "../../services/peers/index.ts";
import { didcommActions, receiveAction } from "./actions.ts";
import type { Courier } from "./courier.ts";
import { delegationBody, handle } from "./inbound.ts";
import { addressee, DIDCOMM, type Draft, PATH, TYPES } from "./terms.ts";

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof didcommActions> {}
}

const PROTOCOL = "DIDComm";

function findingOf({ name, did, url }: Peer, tried: boolean, failure: string | undefined): Finding {
  const [subject, check] = [`didcomm ${name}`, `ambit call ping_didcomm '{"peer":"${name}"}'`];
  if (!did || !url) return { subject, status: "error", message: "The peer needs a did and a url. Pair with it." };
  if (failure) return { subject, status: "warning", message: `${failure} Check that it trusts this node: ${check}` };
  return { subject, status: "ok", message: tried ? "The latest message arrived." : `Not tried yet. Try: ${check}` };
}

export const didcomm: Feature = {
  name: "didcomm",
  create(kernel) {
    const [service, post] = [kernel.use(peers), kernel.use(outbox)];
    let loading: Promise<Courier> | undefined;
    const courier = (): Promise<Courier> =>
      (loading ??= import("./courier.ts").then(({ Courier }) => new Courier(kernel)));

    async function deliver(to: string, draft: Draft, signal?: AbortSignal): Promise<Plaintext | undefined> {
      await service.loaded();
      try {
        return await (await courier()).send(addressee(service, to), draft, signal);
      } catch (error) {
        if (!(error instanceof AmbitError) || error.code === "cancelled") throw error;
        throw isTransient(Number(error.details.peerStatus ?? error.status)) ? error : new GiveUp(error.message);
      }
    }

    post.register({
      name: DIDCOMM,
      send: ({ id, to, body }, signal) =>
        deliver(to, { ...(JSON.parse(body) as Draft), id }, signal).then(() => undefined),
    });
    post.register({
      name: "faw-didcomm",
      async send({ id, to, body }, signal) {
        const answer = await deliver(to, { id, type: TYPES.delegation, body: { document: body } }, signal);
        return answer && Buffer.from(delegationBody.parse(answer.body).document);
      },
    });
    service.protocols.set(PROTOCOL, {
      async announce({ name }, activity, call) {
        const draft = { id: randomUUID(), type: TYPES.federation, body: { activity } };
        await (await courier()).send(addressee(service, name), draft, call.cancellation.signal);
      },
    });

    return {
      actions: [...didcommActions(kernel, courier), receiveAction(kernel)],
      publicRoutes(app) {
        app.post(PATH, async (c) => {
          if (!c.req.header("content-type")?.startsWith(MEDIA_TYPES.encrypted)) {
            throw new AmbitError("unsupported_type", `Send ${MEDIA_TYPES.encrypted}.`, { status: 415 });
          }
          const loaded = await courier();
          const received = loaded.open(Buffer.from(await c.req.arrayBuffer()));
          const answer = await handle(kernel, received);
          if (!answer) return c.body(null, 202);
          return c.body(loaded.pack(received.peer, answer), 200, { "content-type": MEDIA_TYPES.encrypted });
        });
      },
      async health() {
        const outcomes = (await loading)?.outcomes;
        return service
          .all()
          .filter((peer) => service.isActive(peer) && (peer.protocols?.includes(PROTOCOL) || outcomes?.has(peer.name)))
          .map((peer) => findingOf(peer, outcomes?.has(peer.name) === true, outcomes?.get(peer.name)));
      },
    };
  },
};
