import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { stringify } from "yaml";
import { AmbitClient, startNode } from "../../dist/index.js";
import { ROOT } from "./programs.ts";

export const CLI = join(ROOT, "dist/cli.js");

/** See all-on-postgres.ts. */
function suiteStore(root) {
  const server = process.env.AMBIT_TEST_POSTGRES;
  if (!server) return {};
  execFileSync("psql", ["-qXc", `create database "${basename(root)}"`, server]);
  return { AMBIT_DATABASE_URL: server.replace("/postgres?", `/${basename(root)}?`) };
}

/** What a test does with a running node, whether in this process or in its own. */
function handles(project, url, operatorToken) {
  const operator = new AmbitClient({ url, token: operatorToken });
  const as = (token, id) =>
    Object.assign(new AmbitClient({ url, token }), {
      token,
      id,
      /** `fetch` with this token. An object body is sent as JSON. */
      http: (path, { body, headers, ...init } = {}) =>
        fetch(url + path, {
          method: body === undefined ? "GET" : "POST",
          body: body?.constructor === Object ? JSON.stringify(body) : body,
          headers: { authorization: `Bearer ${token}`, "content-type": "application/json", ...headers },
          ...init,
        }),
    });
  return {
    project,
    url,
    as,
    operator: as(operatorToken),
    /** A client with a new token, and so a new run, of this agent. `terms` go to `issue_token`. */
    async agent(agent, terms = {}) {
      const { token, id } = await operator.call("issue_token", { agent, ...terms });
      return as(token, id);
    },
    /** Log entries, oldest first. */
    log: (filter = {}) => operator.call("list_log", { after: -1, limit: 5000, ...filter }),
    /** Rewrites the configuration file and applies it. */
    async apply(config) {
      project.configure(config);
      await operator.call("apply_config");
    },
  };
}

/**
 * A project folder, a state folder and an empty home, all removed when the test ends. `config` is an object, or
 * the file's text. Pass `cleanUp` to share a project between tests: it is given each function to call at the end.
 */
export function makeProject({ config, files = {}, env = {}, cleanUp = onTestFinished } = {}) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "ambit-")));
  const [folder, home, userHome] = ["project", "state", "home"].map((name) => join(root, name));
  for (const each of [folder, userHome]) mkdirSync(each);
  const running = [];
  cleanUp(async () => {
    for (const stop of running.reverse()) await stop();
    rmSync(root, { recursive: true, force: true });
  });
  const project = {
    root,
    folder,
    home,
    userHome,
    configFile: join(folder, "ambit.yaml"),
    env: {
      PATH: process.env.PATH,
      HOME: userHome,
      AMBIT_HOME: home,
      ...("AMBIT_DATABASE_URL" in env ? {} : suiteStore(root)),
      ...env,
    },
    path: (name) => join(folder, name),
    write(name, content) {
      mkdirSync(dirname(project.path(name)), { recursive: true });
      writeFileSync(project.path(name), content);
    },
    configure: (values) =>
      project.write(
        "ambit.yaml",
        typeof values === "string" ? values : stringify({ name: "test", ...values }, { aliasDuplicateObjects: false }),
      ),
    spawn(args, options = {}) {
      const child = spawn(process.execPath, [CLI, ...args], {
        cwd: folder,
        ...options,
        env: { ...project.env, ...options.env },
      });
      const exited = once(child, "exit");
      const stop = (signal = "SIGTERM") => {
        child.kill(signal);
        return exited;
      };
      running.push(stop);
      return Object.assign(child, { exited, stop });
    },
    /** Runs the `ambit` command to its end. */
    async cli(args, { input, ...options } = {}) {
      const child = project.spawn(args, options);
      child.stdin.on("error", () => {}).end(input);
      const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), child.exited]);
      return { code, stdout, stderr, json: () => JSON.parse(stdout) };
    },
    /** A node in this process. `options` go to `startNode`: `features`, `now` and so on. */
    async start(options = {}) {
      if (process.env.AMBIT_TEST_POSTGRES) options.now?.alsoIn?.(project.env.AMBIT_DATABASE_URL);
      const messages = [];
      const output = (line) =>
        process.env.AMBIT_TEST_VERBOSE ? process.stderr.write(line) : messages.push(JSON.parse(line));
      const node = await startNode({ configFile: project.configFile, env: project.env, port: 0, output, ...options });
      running.push(() => node.stop(0));
      return { ...handles(project, node.url, node.operatorToken), kernel: node.kernel, stop: node.stop, messages };
    },
    /** `ambit serve` in its own process, which `stop("SIGKILL")` can crash. */
    async serve(flags = [], options = {}) {
      const child = project.spawn(["serve", "--port", "0", "--json", ...flags], options);
      let stderr = "";
      child.stderr.on("data", (chunk) => {
        stderr += chunk;
      });
      const [line] = await Promise.race([once(createInterface(child.stdout), "line"), once(child, "close")]);
      const { url } = typeof line === "string" ? JSON.parse(line) : {};
      if (!url) throw new Error(`The node did not start: ${line} ${stderr}`);
      const { Keys } = await import("../../src/platform/keys.ts");
      return {
        ...handles(project, url, new Keys(home).operatorToken()),
        pid: child.pid,
        stop: child.stop,
        stderr: () => stderr,
      };
    },
  };
  if (config) project.configure(config);
  for (const [name, content] of Object.entries(files)) project.write(name, content);
  return project;
}

/** A new project with a node running in this process. */
export function startProject({ features, now, ...project }) {
  return makeProject(project).start({ features, ...(now && { now }) });
}

/** The error that a call is refused with. Fails if it succeeds. */
export function refusal(call) {
  return call.then(
    (result) => Promise.reject(new Error(`Expected a refusal, but got ${JSON.stringify(result)}`)),
    (error) => error,
  );
}

/** A clock that a test can move forward. */
export function movableClock() {
  let offset = 0;
  const databases = new Set();
  // PostgreSQL times the jobs, so its `now()` is shadowed by one that moves too.
  const move = (url) => {
    const now = `select pg_catalog.now() + interval '${offset} milliseconds'`;
    const shadow = `create or replace function public.now() returns timestamptz stable language sql as $$${now}$$`;
    const prefer = `alter database "${new URL(url).pathname.slice(1)}" set search_path = public, pg_catalog`;
    execFileSync("psql", ["-qXc", `${shadow}; ${prefer}`, url]);
    databases.add(url);
  };
  return {
    now: Object.assign(() => Date.now() + offset, { alsoIn: (url) => url && move(url) }),
    advance(ms) {
      offset += ms;
      for (const url of databases) move(url);
    },
  };
}
