import { existsSync } from "node:fs";
import { json } from "node:stream/consumers";
import { expect, test } from "vitest";
import { serveHttp } from "../support/http.ts";
import { refusal } from "../support/project.ts";
import { hasSandbox, makeRepository } from "../support/work.ts";
import { ASSISTANT, QUICK, soon, startLab } from "./support.ts";

const GATED = { ...QUICK, authority: "gated" };

async function planned(options) {
  const lab = await startLab({ lab: GATED, ...options });
  await lab.begin();
  await lab.sees("Weighed");
  return Object.assign(lab, { first: await lab.branch() });
}

test("a seam changes only on approval, with a diff and a way back, and outputs record its version", async () => {
  const lab = await planned({
    steps: {
      seam: ({ request }) => ({ text: request.includes("drop") ? "Less." : "Prefer primary\nsources. Be brief." }),
    },
  });
  const textOf = async (name) => (await lab.call("list_seams")).find((seam) => seam.name === name).text;
  await lab.say(lab.first, "/propose charter.mission drop VERBATIM: Prefer primary sources. END VERBATIM");
  await lab.sees("verbatim_lost");
  expect(await lab.items("self_modify")).toEqual([]);
  await lab.say(lab.first, "/propose charter.mission VERBATIM: Prefer primary sources. END VERBATIM and be brief");
  expect((await lab.pending("self_modify")).input.diff).toContain("+Prefer primary");
  expect(await textOf("charter.mission")).toBe("");
  await lab.approve("self_modify");
  await lab.say(lab.first, "/activate");
  await lab.pending("promote");
  expect(lab.inputs("interpret")[0].charter).toBe("Prefer primary\nsources. Be brief.");
  expect((await lab.branch()).evaluations[0].seams).toEqual({ "charter.mission": 1 });

  const cap = async () => (await lab.call("get_status")).usdCap;
  const stale = await lab.call("propose_lab_seam", { name: "setting.usdPerDay", text: "9" });
  await lab.call("propose_lab_seam", { name: "setting.usdPerDay", text: "7" });
  expect((await refusal(lab.call("approve", { id: stale.id }))).code).toBe("conflict");
  await lab.approve("self_modify");
  expect(await cap()).toBe(7);
  expect((await lab.project.cli(["lab", "revert", "setting.usdPerDay", "0"])).code).toBe(0);
  expect(await cap()).toBe(5);

  const outOfReach = [
    ["setting.usdPerDay", "101"],
    ["setting.crawlDepth", "-1"],
    ["setting.crawlPages", "many"],
    ["setting.model.draft", "absent"],
    ["setting.behaviours", "true"],
    ["setting.open", "chat"],
    ["setting.constructor", "1"],
    ["gate", "allow"],
    ["behaviour.count", "console.log(1)"],
  ];
  for (const [name, text] of outOfReach)
    expect((await refusal(lab.call("propose_lab_seam", { name, text }))).code, name).toBe("seam_refused");
});

test.skipIf(!hasSandbox)(
  "an approved behaviour runs only in the sandbox, and only while behaviours are on",
  async () => {
    const lab = await planned({ lab: { ...GATED, behaviours: true } });
    const escaped = lab.project.path("escaped");
    const text = `try { globalThis["req" + "uire"]("fs").writeFileSync(${JSON.stringify(escaped)}, "x") } catch {}\nconsole.log("Counted", input.findings.length, typeof globalThis["req" + "uire"])`;
    const propose = (text) => lab.call("propose_lab_seam", { name: "behaviour.count", text });
    for (const bad of ["((", 'require("fs")', "console.log(process.env)", 'fetch("/")'])
      expect((await refusal(propose(bad))).code, bad).toBe("seam_refused");
    await propose("console.log(input.absent.length)");
    await lab.sees("version 1 is refused");
    expect([await lab.items("self_modify"), (await lab.call("get_errors"))[0].kind]).toEqual([[], "behaviour_failed"]);
    // Of two on trial together, only the later is proposed.
    await lab.call("pause_lab");
    await propose('console.log("Earlier")');
    await propose(text);
    await lab.call("resume_lab");
    await lab.sees("version 2 is withdrawn");
    expect((await lab.pending("self_modify")).input.trial).toBe("Counted 1 function");
    await lab.approve("self_modify");
    await lab.say(lab.first, "/activate");
    await lab.sees("Counted 1");
    expect(existsSync(escaped)).toBe(false);
    await lab.apply({ ...lab.settings, lab: { ...lab.settings.lab, behaviours: false } });
    await lab.say(lab.first, "/activate");
    await soon(async () => (await lab.feed()).match(/The task is done/g).length).toBe(2);
    expect(
      (await lab.call("get_feed", { limit: 500 })).entries.filter(({ actor }) => actor === "behaviour.count"),
    ).toHaveLength(1);
    // Three trials, and one run.
    expect(await lab.log({ action: "run_task", outcome: "started" })).toHaveLength(4);
  },
);

test.skipIf(!hasSandbox)(
  "a code task must fail before and pass after, and only an approval opens its pull request",
  async () => {
    const sent = [];
    let refuse = false;
    const github = await serveHttp(async (request, response) => {
      const { method, url, headers } = request;
      sent.push({
        call: `${method} ${url.split("?")[0]}`,
        token: headers.authorization,
        body: method === "POST" && (await json(request)),
      });
      response.writeHead(refuse ? 401 : 200, { "content-type": "application/json" });
      response.end(
        JSON.stringify(method === "GET" ? [] : { sha: `sha${sent.length}`, html_url: "https://forge.example/pull/1" }),
      );
    });
    const edit = { name: "work_edit", input: { path: "sum.sh", old: "-", new: "+" } };
    const testOf = (text) => ({ name: "work_write", input: { path: "test/sum.sh", text } });
    const agent = ({ prompt, turn }) => {
      const calls = prompt.includes("vacuous")
        ? [edit, testOf("true\n")]
        : prompt.includes("notes")
          ? [edit]
          : [edit, testOf('[ "$(sh sum.sh)" = 5 ]\n')];
      return turn === 0 ? { calls } : "Done.";
    };
    const lab = await planned({
      make: makeRepository,
      files: { "sum.sh": "echo $((3 - 2))\n" },
      config: ASSISTANT,
      steps: { agent, interpret: (_, usual) => ({ ...usual(), defect: "Something else is wrong." }) },
      lab: {
        ...GATED,
        code: { checks: ['for each in test/*.sh; do [ ! -e "$each" ] || sh "$each" || exit; done'], tests: ["test"] },
        github: {
          url: github.url,
          repository: "acme/sum",
          writeToken: "made-up-write",
          readToken: "made-up-read",
          readable: ["acme/sum"],
        },
      },
    });
    const helper = await lab.agent("helper");
    await helper.call("send_chat", {
      branch_id: lab.first.id,
      message: `/fix command: touch ${lab.project.path("ran")}`,
    });
    const [asked] = await lab.call("list_branches");
    expect(asked).toMatchObject({ kind: "code", status: "proposed" });
    expect((await refusal(helper.call("send_chat", { branch_id: asked.id, message: "/activate" }))).code).toBe(
      "forbidden",
    );

    for (const brief of ["vacuous", "notes", "notes again", "The sum subtracts."])
      await lab.say(lab.first, `/fix ${brief}`);
    await soon(async () => (await lab.items("promote")).length).toBe(4);
    expect((await lab.call("get_errors")).map(({ text }) => text.split(":")[0]).sort()).toEqual([
      "no_new_test",
      "no_new_test",
      "test_passes_before",
    ]);
    expect((await lab.call("list_branches")).filter(({ key }) => key === "repair").map(({ status }) => status)).toEqual(
      Array(3).fill("proposed"),
    );
    const [item, ...others] = await lab.items("submit_pr");
    expect([others, sent, existsSync(lab.project.path("ran"))]).toEqual([[], [], false]);
    expect(item.input.diff).toContain("+echo $((3 + 2))");
    await lab.approve("submit_pr");
    await lab.sees("Opened https://forge.example/pull/1");
    const posts = sent.filter(({ body }) => body);
    expect(posts.map(({ call }) => call.replace("POST /repos/acme/sum", ""))).toEqual([
      "/git/trees",
      "/git/commits",
      "/git/refs",
      "/pulls",
    ]);
    expect(posts[0].body.tree[0]).toEqual({
      path: "sum.sh",
      mode: "100755",
      type: "blob",
      content: "echo $((3 + 2))\n",
    });
    expect(posts[1].body.parents).toEqual([lab.project.git("rev-parse", "HEAD")]);
    expect(new Set(sent.map(({ token }) => token))).toEqual(new Set(["token made-up-write"]));

    await helper.call("github_read", { op: "file", repo: "acme/sum", path: "test/sum.sh" });
    expect(sent.at(-1)).toMatchObject({
      call: "GET /repos/acme/sum/contents/test/sum.sh",
      token: "token made-up-read",
    });
    expect((await refusal(helper.call("github_read", { op: "repo", repo: "acme/other" }))).code).toBe("forbidden");
    refuse = true;
    expect(await refusal(helper.call("github_read", { op: "repo", repo: "acme/sum" }))).toMatchObject({
      code: "github_token_refused",
      message: expect.stringContaining("ambit secret set"),
    });
  },
);
