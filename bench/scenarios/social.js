// A node with many invite links and groups, and one connection to a second node.
import { startAmbit } from "../support/processes.js";
import { phrase, prose } from "../support/prose.js";

export default {
  usual: 50,
  unit: "groups and invites",
  project: () => ({ config: { agents: { bench: {} }, network: { allow: ["127.0.0.1"] } } }),
  async seed({ size, node: { operator } }) {
    await operator.call("set_profile", { displayName: "Beekeepers", bio: prose(1), visibility: "public" });
    const add = async (n) => {
      await operator.call("create_invite", {});
      return (await operator.call("create_group", { name: phrase(n), description: prose(n) })).id;
    };
    const groups = await Promise.all(Array.from({ length: size }, (_, n) => add(n)));
    const other = await startAmbit({ name: "neighbour", network: { allow: ["127.0.0.1"] } });
    await other.operator.call("use_invite", { code: (await operator.call("create_invite", {})).code });
    const [{ brokerId }] = (await operator.call("list_connections", {})).connections;
    return { groups, brokerId };
  },
  actions: [
    { name: "list_connections", check: ({ connections }) => connections.length === 1 },
    { name: "list_invites" },
    { name: "create_invite" },
    { name: "list_groups" },
    { name: "set_group_member", input: (n, { groups, brokerId }) => ({ groupId: groups[n % 50], brokerId }) },
    { name: "discover_people", input: { method: "search", query: "neighbour" }, check: ({ results }) => results[0] },
    { name: "export_social" },
  ].map((action) => ({ ...action, as: "operator" })),
  commands: [{ args: ["social", "connections"] }, { args: ["social", "groups"] }],
  routes: [{ path: "/social/card", as: "anonymous" }],
  pages: [{ path: "/social", shows: "neighbour" }],
};
