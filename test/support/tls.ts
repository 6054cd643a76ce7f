import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { findProgram } from "./programs.ts";

export const openssl = findProgram("openssl");

/** A certificate for 127.0.0.1. `tls` goes to a server, and `certFile` into a client's `NODE_EXTRA_CA_CERTS`. */
export function selfSigned(folder) {
  const [keyFile, certFile] = [join(folder, "key.pem"), join(folder, "cert.pem")];
  const flags = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1".split(" ");
  execFileSync(openssl, [...flags, "-keyout", keyFile, "-out", certFile], { stdio: "ignore" });
  return { tls: { key: readFileSync(keyFile), cert: readFileSync(certFile) }, certFile };
}
