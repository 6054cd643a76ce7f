import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Kernel } from "../../kernel/feature.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { describeExit } from "./launch/launcher.ts";
import type { RunnerKind } from "./runner.ts";
import { programPath } from "./settings.ts";
import { receiptOf } from "./site.ts";

/** Any executable. It gets the prompt, verbatim, on standard input, and its standard output is its answer. */
export function commandRunner(kernel: Kernel): RunnerKind {
  return {
    name: "command",
    async run(run) {
      const { task, settings, feedback } = run;
      const [{ token }, { home }] = await Promise.all([run.credential(), run.folders()]);
      const mcpUrl = `${kernel.url}/mcp`;
      const [mcpConfig, feedbackFile] = [join(home, "mcp.json"), join(home, "feedback.txt")];
      const server = { type: "http", url: mcpUrl, headers: { Authorization: `Bearer ${token}` } };
      await writeFile(mcpConfig, JSON.stringify({ mcpServers: { ambit: server } }), { flag: "wx" });
      if (feedback) await writeFile(feedbackFile, feedback, { flag: "wx" });
      const exit = await run.exec({
        command: programPath(kernel.config.folder, settings.command ?? ""),
        args: settings.args,
        input: task.spec.prompt,
        receipt: receiptOf(kernel, task),
        env: {
          AMBIT_URL: kernel.url,
          AMBIT_TOKEN: token,
          AMBIT_MCP_URL: mcpUrl,
          AMBIT_MCP_CONFIG: mcpConfig,
          AMBIT_FEEDBACK_FILE: feedback && feedbackFile,
        },
      });
      if (exit.code !== 0) throw new AmbitError("runner_failed", `The runner ${describeExit(exit)}`);
      return exit.stdout;
    },
  };
}
