// A history of calls, each judged by Cedar rules on a number, on paths and on the time.
import { load } from "../support/load.js";
import { prose } from "../support/prose.js";

const POLICIES = `
@id("many-failures") @ask("More than 100 tests failed.")
forbid (principal, action == Action::"report_results", resource) when { context.input.failed > 100 };

@id("no-secrets")
forbid (principal, action in Action::"@broker", resource) when { context.path like "*.env" };

@id("nights") @level("audit-only")
forbid (principal in Role::"staff", action, resource) when { context.time.hour < 6 };
`;

const results = (n) => ({
  subjectRef: `build ${n}`,
  passed: n % 900,
  failed: n % 7,
  details: { path: `test/part${n % 40}/case-${n}.test.ts`, summary: prose(n) },
});

export default {
  usual: 2000,
  unit: "calls",
  project: () => ({
    config: {
      roles: { staff: { allow: ["@broker"] } },
      agents: { bench: { roles: ["staff"] } },
      policies: ["policy.cedar"],
    },
    files: { "policy.cedar": POLICIES },
  }),
  seed: ({ size, agent }) => load((n) => agent.call("report_results", results(n)), { calls: size }),
  actions: [
    { title: "a call under three policies", name: "report_results", input: results },
    { name: "suggest_roles", as: "operator", check: ([{ calls }]) => calls > 0 },
  ],
  commands: [{ args: ["replay"] }, { args: ["suggest"] }],
};
