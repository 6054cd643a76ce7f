// Variables that belong in a dotenv file and in a store behind a command.
const names = (size) => Array.from({ length: size }, (_, n) => `SERVICE_${n}_KEY`);

export default {
  usual: 20,
  unit: "variables",
  project: ({ size }) => ({
    config: {
      env: {
        stores: { dev: { file: ".env.local" }, vault: { command: "sh", args: ["vault.sh"] } },
        variables: Object.fromEntries(names(size).map((name) => [name, { stores: ["dev", "vault"] }])),
      },
      roles: { keeper: { allow: ["@env"] } },
      agents: { bench: { roles: ["keeper"] } },
    },
    files: {
      ".env.local": names(size)
        .map((name) => `# For ${name}\n${name}="made-up-${name}"\n`)
        .join(""),
      // A hosted store's command takes at least this long.
      "vault.sh": "sleep 0.02; exit 3",
    },
  }),
  async seed({ size, agent }) {
    for (const name of names(size)) await agent.call("env_set", { name, generate: true });
    return { size };
  },
  actions: [
    { name: "env_list", check: ({ variables }, { size }) => variables.length === size },
    { name: "env_set", input: () => ({ name: "SERVICE_0_KEY", generate: true }), check: ({ set }) => set },
    { name: "env_sync", input: () => ({ name: "SERVICE_0_KEY", to: "dev" }), check: ({ to }) => to === "dev" },
  ],
  routes: [{ path: "/api/actions/env_audit", body: () => ({}) }],
};
