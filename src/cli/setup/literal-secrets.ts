/** Finds the secrets written out in a server's entry. Taking a plain value for one costs little, and missing one leaks it. */
import type { Entry } from "./entries.ts";

/** Takes a secret and a hint at its name, and gives what to write in its place. */
export type Keep = (hint: string, secret: string) => string;

const SECRET_KEY =
  /(key|token|secret|passw(or)?d|passphrase|credentials?|auth|authorization|cookie|(^|[_-])(pass|pwd|pat|sig|dsn))([_-]?(id|value|\d+))?$/i;
const TOKEN_LIKE =
  /^(?=.*\d)(?=.*[a-z])(?=.*[a-z\d]{16}|[\da-f-]{36}$)[\w+=.~-]{20,}$|^(sk|xox[a-z]|gh[a-z]|glpat|github_pat)[_-]\S{12,}$/i;

function inUrl(url: string, keep: Keep): string {
  return url
    .replace(
      /^([^/]+\/\/[^/:@]*:)([^/]+)(?=@)/,
      (_, start: string, password: string) => start + inValue("password", password, keep),
    )
    .replace(
      /([?&;])([^=&;]+)=([^&;#]+)/g,
      (_, mark: string, key: string, value: string) => `${mark}${key}=${inValue(key, value, keep)}`,
    )
    .replace(/(?<=\/)[^/?#@:]+(?=[/?#@]|$)/g, (part) =>
      !part.includes(".") && TOKEN_LIKE.test(part) ? keep("url_key", part) : part,
    );
}

function inValue(key: string, value: string, keep: Keep): string {
  if (/^[a-z][\w+.:-]*:\/\//i.test(value) && !SECRET_KEY.test(key)) return inUrl(value, keep);
  if (value.includes("${") || /^(true|false|none|\d?)$/i.test(value)) return value;
  const [, scheme, credential] = /^((?:Bearer|Basic|Token) +)(.+)$/i.exec(value) ?? [];
  if (scheme && credential) return scheme + keep(key, credential);
  // JSON of headers, or a connection string.
  const embeds = /(password|pwd|secret|token|key|authorization)["']?\s*[=:]/i.test(value);
  return SECRET_KEY.test(key) || TOKEN_LIKE.test(value) || embeds ? keep(key, value) : value;
}

function inArgument(arg: string, previous: string, keep: Keep): string {
  // `--token=…`, Docker's `TOKEN=…`, and a header such as `Authorization: …`.
  const [, start, key, value] = /^(-{0,2}([\w-]+)(?:=|: *(?!\/\/)))(.+)$/s.exec(arg) ?? [];
  if (start && key && value && !SECRET_KEY.test(previous)) return start + inValue(key, value, keep);
  return arg.startsWith("-") ? arg : inValue(/^-+([\w-]+)$/.exec(previous)?.[1] ?? "argument", arg, keep);
}

export function withoutSecrets(entry: Entry, keep: Keep): Entry {
  const map = (values: Record<string, string> | undefined): Record<string, string> | undefined =>
    values && Object.fromEntries(Object.entries(values).map(([key, value]) => [key, inValue(key, value, keep)]));
  return {
    ...entry,
    args: entry.args?.map((arg, at, args) => inArgument(arg, /^-[\w-]+$/.exec(args[at - 1] ?? "")?.[0] ?? "", keep)),
    env: map(entry.env),
    url: entry.url && inUrl(entry.url, keep),
    headers: map(entry.headers),
  };
}
