import { execFileSync } from "node:child_process";
import { expect } from "vitest";
import { startProject } from "../support/project.ts";

export const STAFF = { readers: ["staff"] };

/** A node with `docs/` as the source `docs`, and a run of `coder`, who may read it. */
export async function startWithDocs(files, config = {}, more = {}) {
  const node = await startProject({
    files,
    config: {
      roles: { staff: { allow: ["@issues"] }, leads: { inherits: ["staff"] } },
      agents: { coder: { roles: ["staff"] }, lead: { roles: ["leads"] } },
      approvals: { holdSeconds: 0, notify: false },
      ...config,
      sources: { docs: { path: "docs", ...STAFF }, ...config.sources },
    },
    ...more,
  });
  return { ...node, coder: await node.agent("coder") };
}

export const pathsOf = (items) => items.map(({ path }) => path);
export const found = async (agent, query, more) =>
  pathsOf((await agent.call("search_sources", { query, ...more })).results);
export const listed = async (agent) => pathsOf((await agent.call("list_sources", {})).documents);
export const eventually = (look) => expect.poll(look, { timeout: 15_000 });

export function git(project, ...args) {
  const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.test"];
  return execFileSync("git", [...identity, ...args], {
    cwd: project.folder,
    env: project.env,
    encoding: "utf8",
    stdio: "pipe",
  });
}

export function commitAll(project, message) {
  git(project, "init", "-q");
  git(project, "add", "-A");
  git(project, "commit", "-qm", message);
}

/** A PDF of one page with one line of text. */
export function pdfWith(text) {
  const stream = `BT /F1 12 Tf 20 100 Td (${text}) Tj ET`;
  const objects = [
    "<</Type/Catalog/Pages 2 0 R>>",
    "<</Type/Pages/Kids[3 0 R]/Count 1>>",
    "<</Type/Page/Parent 2 0 R/MediaBox[0 0 400 200]/Contents 4 0 R/Resources<</Font<</F1 5 0 R>>>>>>",
    `<</Length ${stream.length}>>\nstream\n${stream}\nendstream`,
    "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
  ];
  return `%PDF-1.4\n${objects.map((body, at) => `${at + 1} 0 obj\n${body}\nendobj\n`).join("")}trailer\n<</Root 1 0 R>>\n%%EOF\n`;
}
