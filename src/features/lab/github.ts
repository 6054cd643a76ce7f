/** GitHub, through the guarded client. Reading and writing have separate tokens. */
import { Octokit } from "@octokit/core";
import { AmbitError } from "../../protocols/problem.ts";
import { network } from "../../services/network/index.ts";
import { tasks } from "../../services/tasks/index.ts";
import type { Lab } from "./lab.ts";
import type { Shapes } from "./objects.ts";

type Request = <Result>(method: string, path: string, parameters?: object) => Promise<Result>;

const REMEDIES: Readonly<Record<number, readonly [code: string, remedy: string]>> = {
  401: ["github_token_refused", "GitHub refused the token. Store a new one with: ambit secret set"],
  403: ["github_forbidden", "The token lacks a permission (contents, pull requests), or its rate limit is used up."],
  404: ["github_not_found", "GitHub has no such repository or object, or the token cannot see it."],
  422: ["github_rejected", "GitHub rejected the change. Push the commit that it is based on, then try again."],
};

export function github({ kernel, settings }: Lab, repository: string, token: string | undefined): Request {
  const octokit = new Octokit({
    auth: token && kernel.secrets.hide(kernel.secrets.expand(token)),
    baseUrl: settings.github.url.replace(/\/$/, ""),
    request: { fetch: kernel.use(network).fetcher({ operatorChosen: true }) },
  });
  return async (method, path, parameters) => {
    try {
      return (await octokit.request(`${method} /repos/${repository}${path}`, { ...parameters })).data;
    } catch (cause) {
      const { status = 0 } = cause as { status?: number };
      const [code, remedy] = REMEDIES[status] ?? [
        "github_unavailable",
        "GitHub could not be reached. Try again later.",
      ];
      throw new AmbitError(code, remedy, { status: 502, cause });
    }
  };
}

/** The changed files as entries of a git tree. */
async function treeEntries(lab: Lab, { repository, base, commit }: Change): Promise<object[]> {
  const git = lab.kernel.use(tasks).enclaves.git(repository);
  const raw = await git.run(["diff-tree", "-r", "-z", "--no-renames", base, commit]);
  const entries: object[] = [];
  for (const [, old, mode, sha, status, path] of raw.matchAll(/:(\d+) (\d+) \w+ (\w+) (\w)\0([^\0]+)\0/g)) {
    if (status === "D") {
      entries.push({ path, mode: old, type: "blob", sha: null });
      continue;
    }
    const object = await git.run(["cat-file", "--batch"], { input: `${sha}\n` });
    const content = object.slice(object.indexOf("\n") + 1);
    if ((await git.run(["hash-object", "--no-filters", "--stdin"], { input: content })) !== sha)
      throw new AmbitError("not_text", `${path} is not UTF-8 text. Push the commit ${commit} yourself.`);
    entries.push({ path, mode, type: "blob", content });
  }
  return entries;
}

type Change = NonNullable<Shapes["artifact"]["change"]>;

/** Safe to repeat: the branch is named for the artifact, and an open pull request for it is given back. */
export async function openPullRequest(lab: Lab, id: string, title: string, change: Change): Promise<string> {
  const { repository, base, writeToken } = lab.settings.github;
  if (!repository || !writeToken)
    throw new AmbitError("github_not_configured", "Set lab.github.repository and lab.github.writeToken.");
  const request = github(lab, repository, writeToken);
  const head = `ambit-lab/${id}`;
  type Pull = { html_url: string };
  const [open] = await request<Pull[]>("GET", "/pulls", { head: `${repository.split("/")[0]}:${head}`, state: "all" });
  if (open) return open.html_url;
  if ((await request<unknown[]>("GET", `/git/matching-refs/heads/${head}`)).length === 0) {
    const base_tree = await lab.kernel.use(tasks).enclaves.git(change.repository).treeOf(change.base);
    const tree = await request<{ sha: string }>("POST", "/git/trees", {
      base_tree,
      tree: await treeEntries(lab, change),
    });
    const commit = { message: title, tree: tree.sha, parents: [change.base] };
    const { sha } = await request<{ sha: string }>("POST", "/git/commits", commit);
    await request("POST", "/git/refs", { ref: `refs/heads/${head}`, sha });
  }
  const body = "Written by a research agent and approved by its operator. Its new test fails without the change.";
  return (await request<Pull>("POST", "/pulls", { title, head, base, body })).html_url;
}
