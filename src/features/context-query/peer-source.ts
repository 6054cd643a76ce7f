import { z } from "zod";
import type { Call } from "../../kernel/action.ts";
import { isObject, type JsonObject } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { peerName, peers } from "../../services/peers/index.ts";
import { defineSourceKind } from "../../services/sources/index.ts";
import { knowledgeId } from "./knowledge.ts";
import type { Question } from "./remote.ts";

const page = z.object({ text: z.string(), nextOffset: z.number().nullish() });
const MAX_PAGES = 100;
/** The most that a peer gives for one question. */
const MAX_RECORDS = 1000;
/** Two nodes whose sources name each other would otherwise ask each other without end. */
const MAX_IN_FLIGHT = 64;

/** A source that lives on a peer. Nothing of it is copied here: each search asks the peer. */
export const peerSource = defineSourceKind({
  kind: "peer",
  options: z.object({ peer: peerName, source: z.string().min(1).describe("The peer's source or knowledge node.") }),
  open({ peer, source }, kernel) {
    const service = kernel.use(peers);
    let inFlight = 0;
    const counted = async <T>(work: () => Promise<T>): Promise<T> => {
      if (inFlight >= MAX_IN_FLIGHT)
        throw new AmbitError("unavailable", `${MAX_IN_FLIGHT} questions already wait for ${peer}.`);
      inFlight++;
      try {
        return await work();
      } finally {
        inFlight--;
      }
    };
    const ask = async (call: Call, question: Question): Promise<JsonObject[]> => {
      const { askPeer } = await import("./remote.ts");
      const { status, result } = await counted(() =>
        askPeer(kernel, call, service.active(peer), knowledgeId(source), question),
      );
      if (status !== "ok") throw new AmbitError("peer_refused", `${peer} answered ${status}.`, { status: 502 });
      return [result ?? []].flat().map((record) => (isObject(record) ? record : { text: String(record) }));
    };
    return {
      remote: true,
      async search({ query, mode, limit }, call) {
        return (await ask(call, { question: query, mode, filters: { limit } })).map((record) => ({
          path: typeof record.path === "string" ? record.path.slice(record.path.indexOf("/") + 1) : "latest",
          text: typeof record.text === "string" ? record.text : JSON.stringify(record),
          heading: typeof record.heading === "string" ? record.heading : undefined,
          digest: typeof record.digest === "string" ? record.digest : undefined,
        }));
      },
      async query(query, call) {
        const limit = Math.min(query.limit, MAX_RECORDS);
        const records = await ask(call, { question: { ...query, limit }, mode: "structured" });
        return { records, truncated: records.length >= limit };
      },
      // GCP has no whole documents, so this needs an Ambit peer whose roles give this node the source and `read_source`.
      async read(path, call) {
        let [text, offset] = ["", 0];
        for (let pages = 0; pages < MAX_PAGES; pages++) {
          const next = page.safeParse(
            await counted(() => service.call(peer, "read_source", { path: `${source}/${path}`, offset }, { call })),
          ).data;
          if (!next) throw new AmbitError("bad_peer_reply", `${peer} did not send a document.`, { status: 502 });
          text += next.text;
          if (!next.nextOffset) return { path, text };
          offset = next.nextOffset;
        }
        throw new AmbitError("too_large", `The document has over ${MAX_PAGES} pages. Search it instead.`);
      },
    };
  },
});
