/** Pairs two running nodes. `a` knows `b` as `bName`, on the terms `aGives`; and the other way round. */
export async function pair(a, b, { aName = "alpha", bName = "beta", aGives = {}, bGives = {} } = {}) {
  const { invitation } = await a.operator.call("invite_peer", { name: bName, url: b.url, ...aGives });
  return b.operator.call("add_peer", { name: aName, invitation, ...bGives });
}

/** The peers service of a node that runs in this process. */
export const peersOf = (node) => node.kernel.parts.find(({ api }) => api?.cards).api;
