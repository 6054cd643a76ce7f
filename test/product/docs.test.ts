import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { catalogPages, commandsPage } from "../../scripts/reference.js";
import { ROOT } from "../support/programs.ts";
import { startProject } from "../support/project.ts";

const read = (file) => readFileSync(join(ROOT, file), "utf8");
const pages = [
  "README.md",
  ...readdirSync(join(ROOT, "docs"), { recursive: true })
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];
const blocks = (page, language) =>
  [...read(page).matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, "gms"))].map(([, text]) => text);

test("the generated references are up to date (npm run docs)", async () => {
  for (const [name, text] of Object.entries({ ...(await catalogPages()), "commands.md": commandsPage() })) {
    expect(read(`docs/reference/${name}`) === text, name).toBe(true);
  }
}, 180_000);

test("every configuration sample fits the schema", async () => {
  const { schema } = (await startProject({ config: {} })).kernel.loader;
  const samples = pages.flatMap((page) => blocks(page, "yaml").map((text) => ({ page, values: parse(text) })));
  // Other files are written in YAML too, such as plans. A sample with none of the configuration's keys is one of those.
  const configurations = samples.filter(({ values }) =>
    Object.keys(values).some((key) => key in schema.shape && !Array.isArray(values.tasks)),
  );
  expect(configurations.length).toBeGreaterThan(10);
  for (const { page, values } of configurations)
    expect(schema.safeParse({ name: "sample", ...values }).error?.issues, page).toBeUndefined();
});

test("every command in the docs exists, with its flags", () => {
  const sections = new Map(
    read("docs/reference/commands.md")
      .split("\n## ")
      .map((section) => [section.split("\n")[0], section]),
  );
  const commands = pages
    .filter((page) => !page.includes("reference/"))
    .flatMap((page) => {
      const inline = [...read(page).matchAll(/`(ambit [^`\n]+)`/g)].map(([, text]) => text);
      const lines = blocks(page, "sh").flatMap((text) =>
        [...text.matchAll(/^(?:npx )?(ambit [^#\n]+)/gm)].map(([, line]) => line),
      );
      return [...inline, ...lines].map((text) => ({ page, text }));
    });
  expect(commands.length).toBeGreaterThan(50);
  const wrong = commands.filter(({ text }) => {
    const words = text.replace(/'[^']*'|"[^"]*"| [|>] .*| -- .*/g, " ").split(/\s+/);
    const section =
      sections.get(words.slice(0, 3).join(" ")) ??
      sections.get(words.slice(0, 2).join(" ")) ??
      (words[1].startsWith("-") && "");
    const flags = words.join(" ").match(/--[a-z-]+/g) ?? [];
    return section === false || flags.some((flag) => !`${section} --json --config --help`.includes(flag));
  });
  expect(wrong).toEqual([]);
});

test("every link between pages leads somewhere", () => {
  const links = pages.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!\w+:|#)([^)#\s]+)/g)].map(([, target]) => join(dirname(page), target)),
  );
  expect(links.filter((file) => !existsSync(join(ROOT, file)))).toEqual([]);
});
