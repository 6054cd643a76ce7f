/** A site to investigate, and a scripted model server that plays each of the lab's steps. */
import { serveHttp } from "../support/http.ts";
import { startModelServer } from "../support/model-server.ts";
import { makeProject } from "../support/project.ts";
import { soon } from "../support/work.ts";

export { soon };

export const CLAIM = "Quillstore answers 95 percent of queries in under 2 milliseconds.";
export const METHOD = "The benchmark ran 10,000 queries on a single laptop with a warm cache.";
export const COLD = "With a cold cache the median rose to 41 milliseconds.";
export const LEGACY = "Our café’s pilot in Zürich cut its hosting bill by €300 a month.";

const FILLER = "A table is read from its first page to its last, and the reader keeps a note of where it stopped. ";

/** As large as a real page: most of it is script, style and navigation, and the point may come last. */
export function sitePage(title, main, { filler = 40, head = '<meta charset="utf-8">' } = {}) {
  const script = 'window.data.push({ note: "Scripts claim 100 percent of all the uptime there is." });\n'.repeat(2500);
  return `<!doctype html><html><head>${head}<title>${title}</title><style>${".a{color:red}".repeat(3000)}</style>
<script>${script}</script></head><body><nav><a href="/">Home</a><p>The menu has 12 entries that are always up to date.</p></nav>
<main><article><h1>${title}</h1>${`<p>${FILLER.repeat(4)}</p>`.repeat(filler)}${main}</article></main>
<footer>Copyright 2026 by the owners of this site, with all rights reserved.</footer></body></html>`;
}

const links = (...paths) => paths.map((path) => `<a href="${path}">${path}</a>`).join(" ");

export async function startSite() {
  const pages = {
    "/": sitePage(
      "Quillstore",
      `<p>${CLAIM}</p><p>${links("/old#top", "/missing", "/slow", "/legacy", "/private/plan", "/logo.png", "/away")}</p>`,
    ),
    "/benchmarks": sitePage("Benchmarks", `<p>${METHOD}</p><p>${COLD}</p>${links("/deep")}`, { filler: 120 }),
    "/deep": sitePage("Deep", links("/deeper")),
    "/slow": sitePage("Slow", "<p>The slow page says that 3 replicas are enough.</p>"),
    "/unlinked": sitePage("Unlinked", "<p>Only the sitemap leads to these 7 words of ours.</p>"),
  };
  const legacy = sitePage("Pilot", `<p>${LEGACY}</p>`, {
    head: '<meta http-equiv="Content-Type" content="text/html; charset=windows-1252">',
  });
  const other = await serveHttp((_, response) => response.end("Another site."));
  const site = await serveHttp(({ url }, response) => {
    const send = (body, type = "text/html") => response.writeHead(200, { "content-type": type }).end(body);
    if (url === "/robots.txt")
      return send(`User-agent: *\nDisallow: /private/\nSitemap: ${site.url}/map.xml\n`, "text/plain");
    if (url === "/map.xml")
      return send(`<urlset><url><loc>${site.url}/unlinked</loc></url></urlset>`, "application/xml");
    if (url === "/old") return response.writeHead(301, { location: "/benchmarks" }).end();
    if (url === "/away") return response.writeHead(302, { location: other.url }).end();
    if (url === "/sneak") return response.writeHead(302, { location: "/private/plan" }).end();
    if (url === "/legacy") return send(Buffer.from(legacy.replaceAll("’", "\x92").replaceAll("€", "\x80"), "latin1"));
    if (!pages[url]) return response.writeHead(404).end();
    setTimeout(send, url === "/slow" ? 300 : 0, pages[url]);
  });
  return { ...site, pages, other, paths: () => site.requests.map(({ url }) => url) };
}

export const postAbout = (evidence) => ({
  title: "Two milliseconds, if the cache is warm",
  summary: "The headline figure holds only on a warm cache.",
  body: [
    "A speed figure on a home page invites a simple question, which is what exactly was measured and on what.",
    "## What the site says",
    ...evidence.map(({ id, quote }) => `One page says “${quote}”[^${id}]`),
    "## What comes next",
    "The next step is a run with a cold cache.",
  ].join("\n\n"),
});

const STEPS = {
  plan: ({ claims }) => ({
    branches: [
      {
        title: "Is the latency claim backed?",
        intent: "Find how latency was measured.",
        gap: "No method is given.",
        claim: claims[0].id,
      },
    ],
  }),
  sources: ({ known }) => ({ urls: known.filter(({ url }) => /benchmarks/.test(url)).map(({ url }) => url) }),
  research: ({ page }) => ({
    findings: [CLAIM, METHOD, COLD]
      .filter((quote) => page.text.includes(quote))
      .map((quote) => ({ text: `${page.title} gives a figure.`, quote })),
  }),
  interpret: () => ({ summary: "The claim holds only for a warm cache." }),
  draft: ({ evidence }) => postAbout(evidence),
  answer: () => ({ reply: "It rests on one benchmark." }),
  seam: ({ request }) => ({ text: request }),
};

/** A step may return `{ raw }`, a reply for the model server. `usual` is what the step gives by default. */
export async function makeLab({ steps = {}, lab = {}, config = {}, make = makeProject, ...options } = {}) {
  const asked = [];
  const model = await startModelServer(async (request) => {
    const step = /^Lab step: (\w+)/.exec(request.system)?.[1];
    if (!step) return steps.agent(request);
    const input = JSON.parse(request.prompt.split("\n")[0]);
    asked.push({ step, input, request });
    const json = await (steps[step] ?? STEPS[step])(input, () => STEPS[step](input));
    return json.raw ?? { json };
  });
  const settings = {
    models: { default: model.model("anthropic", { retries: 0 }) },
    approvals: { notify: false },
    ...config,
    // The heartbeat would join in any test that ran over midnight UTC.
    lab: { fetchDelaySeconds: 0, heartbeat: "off", ...lab },
  };
  const project = make({ config: settings, ...options });
  return {
    project,
    settings,
    site: await startSite(),
    model,
    asked,
    inputs: (step) => asked.filter((each) => each.step === step).map(({ input }) => input),
  };
}

export function driving(node, lab) {
  const call = (name, input = {}) => node.operator.call(name, input);
  const items = async (kind) => (await call("list_inbox")).filter((item) => item.kind === `lab_${kind}`);
  const feed = async (filter) =>
    (await call("get_feed", { limit: 500, ...filter })).entries.map(({ summary }) => summary).join("\n");
  const self = {
    ...node,
    ...lab,
    call,
    items,
    feed,
    begin: (more) =>
      call("start_lab_mission", { url: `${lab.site.url}/`, mission: "Check the speed claims.", ...more }),
    say: (branch, message) => call("send_chat", { branch_id: branch.id ?? branch, message }),
    branch: async (id) => call("get_branch", { branch_id: id ?? (await call("list_branches")).at(-1).id }),
    sees: (text) => soon(feed).toContain(text),
    get: (path) => fetch(node.url + path, { redirect: "manual" }),
    async pending(kind) {
      await soon(async () => (await items(kind)).length).toBeGreaterThan(0);
      return (await items(kind))[0];
    },
    async approve(kind) {
      const approved = await call("approve", { id: (await self.pending(kind)).id });
      await soon(async () => (await call("get_status")).working).not.toContain("publish");
      return approved;
    },
    /** From a mission to a draft in the inbox. */
    async drafted(more) {
      await self.begin(more);
      await self.approve("promote");
      return self.pending("publish");
    },
  };
  return self;
}

export async function startLab({ now, features, ...options } = {}) {
  const lab = await makeLab(options);
  return driving(await lab.project.start({ features, ...(now && { now }) }), lab);
}

/** Reads the home page alone, and plans at once. */
export const QUICK = { crawlDepth: 0 };
export const SLUG = "two-milliseconds-if-the-cache-is-warm";
export const ASSISTANT = {
  roles: { helper: { allow: ["@lab"] }, all: { allow: ["*"] } },
  agents: { helper: { roles: ["helper"] }, all: { roles: ["all"] } },
};
