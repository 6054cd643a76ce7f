import { execFileSync } from "node:child_process";
import { readFileSync, statSync } from "node:fs";
import { parseEnv } from "node:util";
import { expect, test } from "vitest";
import { refusal, startProject } from "../support/project.ts";

const VAULT = `case $1 in
  get) cat "vault.$2" 2>/dev/null || exit 3 ;;
  set) cat > "vault.$2" ;;
esac`;

async function start(dotenv = "", ask = []) {
  const node = await startProject({
    files: { ".env": dotenv, "vault.sh": VAULT },
    config: {
      roles: { ops: { allow: ["@env"], ask } },
      agents: { ops: { roles: ["ops"] } },
      approvals: { holdSeconds: 0 },
      env: {
        stores: { dev: { file: ".env" }, vault: { command: "sh", args: ["vault.sh"] }, down: { command: "./absent" } },
        variables: { PAY_KEY: { stores: ["dev", "vault"] }, FLAG: { protected: false, stores: ["down"] } },
      },
    },
  });
  return { node, ops: await node.agent("ops"), dotenv: () => readFileSync(node.project.path(".env"), "utf8") };
}

test("an agent sets, syncs and audits a secret, and its value shows nowhere", async () => {
  const { node, ops, dotenv } = await start("PAY_KEY=old-made-up-value\n", ["env_set"]);
  const value = "made-up 'value' #1";
  const { approvalId } = (await refusal(ops.call("env_set", { name: "PAY_KEY", value }))).details;
  const seen = [await node.kernel.inbox.pending()];
  await node.operator.call("approve", { id: approvalId });
  seen.push(await ops.call("await_approval", { id: approvalId }), await ops.call("env_list"));
  expect(await ops.call("env_get", { name: "PAY_KEY" })).toMatchObject({ set: true, protected: true });
  expect(await ops.call("env_audit")).toMatchObject({
    unset: ["FLAG"],
    differences: [{ store: "dev", state: "differs" }, { state: "missing" }, { name: "FLAG", state: "unreachable" }],
  });
  seen.push(await ops.call("env_sync", { name: "PAY_KEY", to: "dev" }));
  expect((await refusal(ops.call("env_sync", { name: "PAY_KEY", to: "vault" }))).code).toBe("reason_required");
  seen.push(await ops.call("env_sync", { name: "PAY_KEY", to: "vault", reason: "Release" }));
  expect(parseEnv(dotenv())).toEqual({ PAY_KEY: value });
  expect(statSync(node.project.path(".env")).mode & 0o777).toBe(0o600);
  expect(readFileSync(node.project.path("vault.PAY_KEY"), "utf8")).toBe(value);
  expect((await ops.call("env_audit")).differences).toHaveLength(1);
  for (const { id } of await node.log({ endedOnly: true })) seen.push(await node.operator.call("get_trace", { id }));
  seen.push(node.messages);
  expect(JSON.stringify(seen)).toContain("Release");
  expect(JSON.stringify(seen)).not.toContain("made-up");
});

test("only declared variables and their own stores can be touched, and a protected one cannot be deleted", async () => {
  const { node, ops } = await start();
  await node.operator.call("set_secret", { name: "MODEL_KEY", value: "made-up-value" });
  const code = async (action, input) => (await refusal(ops.call(action, input))).code;
  expect(await code("env_set", { name: "MODEL_KEY", value: "other" })).toBe("not_found");
  expect(await code("env_sync", { name: "MODEL_KEY", to: "dev" })).toBe("not_found");
  expect(await code("env_sync", { name: "FLAG", to: "dev" })).toBe("forbidden");
  expect(await code("env_set", { name: "PAY_KEY", delete: true })).toBe("forbidden");
  expect(await code("env_set", { name: "PAY_KEY" })).toBe("invalid_input");
  expect((await ops.call("env_set", { name: "FLAG", generate: true })).set).toBe(true);
  expect((await ops.call("env_set", { name: "FLAG", delete: true })).set).toBe(false);
});

test.each([
  ["A=1", "A=1\nPAY_KEY='new $& value'\n"],
  ["# Keys\r\nexport PAY_KEY=old\r\nB=2\r\n", "# Keys\r\nexport PAY_KEY='new $& value'\r\nB=2\r\n"],
  ['\ufeffPAY_KEY="two\nlines"\nPAY_KEY_2=x\n', "PAY_KEY='new $& value'\nPAY_KEY_2=x\n"],
])("a sync keeps the other lines of %j", async (before, after) => {
  const { ops, dotenv } = await start(before);
  await ops.call("env_set", { name: "PAY_KEY", value: "new $& value" });
  await ops.call("env_sync", { name: "PAY_KEY", to: "dev" });
  expect(dotenv()).toBe(after);
});

test.each([
  ["a line of spaces", "A=1\n  \nPAY_KEY=made-up\n"],
  ["tabs", "\tPAY_KEY\t=\t'made-up'\t\n"],
  ["a comment at the end", "PAY_KEY=made-up # live\n#PAY_KEY=old"],
  ["a heading", "Payment keys\nexport  PAY_KEY=made-up\n"],
  ["a colon", "PAY_KEY: made-up\r\n"],
])("a file with %s is read, and written", async (_, content) => {
  const { node, ops } = await start(content);
  await ops.call("env_sync", { name: "PAY_KEY", from: "dev", to: "node" });
  expect(node.kernel.secrets.stored("PAY_KEY")).toBe("made-up");
  await ops.call("env_set", { name: "PAY_KEY", generate: true });
  await ops.call("env_sync", { name: "PAY_KEY", to: "dev" });
  expect((await ops.call("env_audit")).differences.map(({ store }) => store)).not.toContain("dev");
});

test("a value in curly quotes is not copied", async () => {
  const { ops } = await start("PAY_KEY=“made-up”\n");
  expect((await refusal(ops.call("env_sync", { name: "PAY_KEY", from: "dev", to: "node" }))).message).toContain(
    "curly",
  );
});

test("no secret is written to a file that git would commit", async () => {
  const { node, ops, dotenv } = await start();
  execFileSync("git", ["init", "-q"], { cwd: node.project.folder, env: node.project.env });
  await ops.call("env_set", { name: "PAY_KEY", generate: true });
  const sync = () => ops.call("env_sync", { name: "PAY_KEY", to: "dev" });
  expect((await refusal(sync())).message).toContain(".gitignore");
  expect(dotenv()).toBe("");
  node.project.write(".gitignore", ".env\n");
  expect((await sync()).changed).toBe(true);
});
