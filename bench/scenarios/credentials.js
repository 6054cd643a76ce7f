// A node that has issued many verifiable credentials, and revoked one in ten.
import { load } from "../support/load.js";

const WANTED = { subject: "bench", type: "auditor", claims: { scope: "Ledgers of 2026, Zürich office" } };

export default {
  usual: 500,
  unit: "credentials",
  project: () => ({ config: { roles: { auditor: {} }, agents: { bench: { roles: [] } } } }),
  async seed({ size, node: { operator } }) {
    const issue = async (n) => {
      const { id } = await operator.call("issue_credential", WANTED);
      if (n % 10 === 0) await operator.call("revoke_credential", { id });
    };
    await load(issue, { calls: size });
    return { credential: await operator.call("issue_credential", WANTED) };
  },
  actions: [
    { name: "issue_credential", as: "operator", input: WANTED, check: ({ proof }) => proof },
    { name: "verify_credential", as: "operator", input: (_, state) => state, check: ({ verified }) => verified },
    {
      name: "present_credentials",
      input: (_, { credential }) => ({ credentials: [credential] }),
      check: ({ accepted }) => accepted.length === 1,
    },
  ],
  commands: [{ args: ["credentials"] }],
  routes: [
    { path: "/credentials/status/0", as: "anonymous" },
    { path: "/.well-known/did.json", as: "anonymous" },
  ],
  pages: [{ path: "/credentials", shows: "auditor" }],
};
