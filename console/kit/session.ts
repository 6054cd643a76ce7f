import { type ActionName, AmbitClient, type InputOf, type ResultOf } from "../../src/client/client.ts";
import { AmbitError } from "../../src/protocols/problem.ts";
import { signal } from "./signal.ts";

const KEY = "ambit.session";

/** The bearer token. Storage is per origin, port included, and signing in on one tab signs in the others. */
export const session = signal(localStorage.getItem(KEY));
export const signInProblem = signal("");
addEventListener("storage", () => session.set(localStorage.getItem(KEY)));

export function forgetSession(token: string | null): void {
  if (localStorage.getItem(KEY) === token) localStorage.removeItem(KEY);
  session.set(localStorage.getItem(KEY));
}

export async function signInFromLink(): Promise<void> {
  const link = /^#sign-in=([\w-]+)$/.exec(location.hash)?.[1];
  if (!link) return;
  history.replaceState(null, "", location.pathname + location.search);
  const request = { method: "POST", headers: { authorization: `Bearer ${link}` } };
  const response = await fetch("/console/session", request).catch(() => undefined);
  if (!response?.ok) return signInProblem.set("That link has been used or has expired.");
  const { token } = (await response.json()) as { token: string };
  localStorage.setItem(KEY, token);
  session.set(token);
}

/** Calls an action as the signed-in person. A refusal is thrown as an `AmbitError`. */
export async function call<Name extends ActionName>(name: Name, input: InputOf<Name>): Promise<ResultOf<Name>> {
  const token = session.get();
  const client = new AmbitClient({ url: location.origin, token: token ?? "" });
  try {
    return (await client.call<string>(name, input)) as ResultOf<Name>;
  } catch (error) {
    if (error instanceof AmbitError && error.code === "unauthenticated") forgetSession(token);
    throw error;
  }
}
