import type { Action } from "../../kernel/action.ts";
import type { Finding } from "../../kernel/feature.ts";
import { loadChain } from "../../kernel/identity/credentials.ts";
import { actionOf } from "./mandate.ts";
import type { Shared } from "./shared.ts";

/** Whether each published capability would run, and for whom. */
export async function capabilityFindings({ kernel, settings, pins, peers }: Shared): Promise<Finding[]> {
  const active = pins.all().filter(({ peer }) => peers.isActive(peer));
  const callers = await Promise.all(
    active.map(async ({ peer }) => {
      const chain = await loadChain(kernel.store.db, peer.credential);
      return { name: peer.name, caller: kernel.identity.compile(chain, kernel.config) };
    }),
  );
  const granted = (action: Action): string[] =>
    callers.filter(({ caller }) => caller.grant(action).decision !== "deny").map(({ name }) => name);
  return Object.entries(settings.capabilities).map(([capability, how]) => {
    const [subject, name] = [`capability ${capability}`, actionOf(capability, how)];
    const action = kernel.catalog.get(name);
    if (!action)
      return { subject, status: "error", message: `There is no action ${name}, so its delegations are rejected.` };
    const users = granted(action);
    if (users.length > 0) return { subject, status: "ok", message: `Runs ${name} for ${users.join(", ")}.` };
    if (callers.length === 0) return { subject, status: "ok", message: `Runs ${name}. There is no peer yet.` };
    const message = `No peer's role allows ${name}, so its delegations are rejected. Add it to that role's allow.`;
    return { subject, status: "warning", message };
  });
}
