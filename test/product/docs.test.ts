import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { createProgram } from "../../dist/program.js";
import { catalogPages, commandsPage } from "../../scripts/reference.js";
import { blocksOf, PAGES, readPage } from "../support/pages.ts";
import { ROOT } from "../support/programs.ts";
import { makeProject, startProject } from "../support/project.ts";

const BLOCKS = PAGES.flatMap((page) => blocksOf(readPage(page)).map((block) => ({ page, ...block })));
const blocksIn = (...languages) => BLOCKS.filter(({ language }) => languages.includes(language));

test("the generated references are up to date (npm run docs)", async () => {
  for (const [name, text] of Object.entries({ ...(await catalogPages()), "commands.md": commandsPage() })) {
    expect(readPage(`docs/reference/${name}`) === text, name).toBe(true);
  }
}, 180_000);

test("every configuration sample fits the schema", async () => {
  const { schema } = (await startProject({ config: {} })).kernel.loader;
  const samples = blocksIn("yaml").map(({ page, text }) => ({ page, values: parse(text) }));
  // Other files are written in YAML too, such as plans. A sample with none of the configuration's keys is one of those.
  const configurations = samples.filter(({ values }) =>
    Object.keys(values).some((key) => key in schema.shape && !Array.isArray(values.tasks)),
  );
  expect(configurations.length).toBeGreaterThan(10);
  for (const { page, values } of configurations)
    expect(schema.safeParse({ name: "sample", ...values }).error?.issues, page).toBeUndefined();
});

/** Whether a line that starts with `ambit` names a command, and only flags that the command has. */
function isCommand(program, text) {
  const [, ...words] = text.replace(/'[^']*'|"[^"]*"| (?:[|>&]|--\s).*|[);].*/g, " ").split(/\s+/);
  const path = [program];
  for (const word of words) {
    const inner = path.at(-1).commands.find((command) => command.name() === word);
    if (inner) path.push(inner);
  }
  const flags = ["--help", ...path.flatMap(({ options }) => options.map(({ long }) => long))];
  const isNamed = words[0] === path[1]?.name() || words[0] === "help" || words[0].startsWith("-");
  return isNamed && (words.join(" ").match(/(?<!\S)--[a-z-]+/g) ?? []).every((flag) => flags.includes(flag));
}

test("every command in the docs exists, with its flags", () => {
  const found = (page, text, pattern) => [...text.matchAll(pattern)].map(([, command]) => ({ page, command }));
  const commands = [
    ...PAGES.filter((page) => !page.includes("reference/")).flatMap((page) =>
      found(page, readPage(page), /`(ambit [^`\n]+)`/g),
    ),
    ...blocksIn("sh").flatMap(({ page, text }) => found(page, text, /(?:^ *|npx |\$\(|[|&] )(ambit [^#\n]+)/gm)),
  ];
  expect(commands.length).toBeGreaterThan(50);
  const program = createProgram();
  expect(commands.filter(({ command }) => !isCommand(program, command))).toEqual([]);
});

test("every npm script in the docs exists", () => {
  const { scripts } = JSON.parse(readPage("package.json"));
  const named = PAGES.flatMap((page) => [...readPage(page).matchAll(/npm run (?:-s )?([\w:]+)/g)]);
  expect(named.map(([, name]) => name).filter((name) => !(name in scripts))).toEqual([]);
});

test("no block of commands escapes the runner under another language", () => {
  expect(blocksIn("bash", "shell", "zsh", "typescript", "javascript")).toEqual([]);
});

test("every TypeScript sample type-checks against the package", () => {
  execFileSync("npm", ["run", "-s", "types"], { cwd: ROOT });
  const project = makeProject();
  mkdirSync(project.path("node_modules"));
  symlinkSync(ROOT, project.path("node_modules/ambit"));
  symlinkSync(join(ROOT, "node_modules/@types"), project.path("node_modules/@types"));
  project.write("package.json", '{"type":"module"}');
  const check = (language, settings) => {
    const samples = blocksIn(language);
    expect(samples).not.toEqual([]);
    for (const { page, line, text } of samples)
      project.write(`${language}/${page.replaceAll("/", "-")}-${line}.${language}`, text);
    project.write(`${language}/tsconfig.json`, JSON.stringify(settings));
    const tsc = join(ROOT, "node_modules/tsc-native/bin/tsc");
    const { status, stdout } = spawnSync(process.execPath, [tsc, "-p", project.path(language)], { encoding: "utf8" });
    expect({ status, stdout }).toEqual({ status: 0, stdout: "" });
  };
  check("ts", {
    compilerOptions: { strict: true, noEmit: true, skipLibCheck: true, module: "nodenext", types: ["node"] },
  });
  // A `tsx` sample is a page of the console, and is checked as one.
  check("tsx", {
    extends: join(ROOT, "console/tsconfig.json"),
    compilerOptions: {
      rootDir: "/",
      rootDirs: [project.folder, join(ROOT, "console")],
      typeRoots: [join(ROOT, "node_modules/@types"), join(ROOT, "node_modules")],
    },
    references: [{ path: ROOT }],
    include: [".", join(ROOT, "src")],
  });
}, 180_000);

test("every link between pages leads somewhere", () => {
  const links = PAGES.flatMap((page) =>
    [...readPage(page).matchAll(/\]\((?!\w+:|#)([^)#\s]+)/g)].map(([, target]) => join(dirname(page), target)),
  );
  expect(links.filter((file) => !existsSync(join(ROOT, file)))).toEqual([]);
});
