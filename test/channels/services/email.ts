import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir, userInfo } from "node:os";
import { join } from "node:path";
import { createServer as createTlsServer } from "node:tls";
import { ImapFlow } from "imapflow";
import { simpleParser } from "mailparser";
import { SMTPServer } from "smtp-server";
import { expect, onTestFinished } from "vitest";
import { findProgram } from "../../support/programs.ts";

export const DOVECOT = findProgram("dovecot", ["/usr/sbin"]);
export const OPENSSL = findProgram("openssl");
export const ADDRESS = "node@example.org";
const PASSWORD = "mail-made-up";

async function listening(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

/** A Dovecot of its own, in a scratch folder. Gives its socket's path and a logged-in client. */
async function startDovecot(certificate) {
  const folder = mkdtempSync(join(tmpdir(), "dovecot-"));
  chmodSync(folder, 0o777);
  // A free port could be taken by another test before Dovecot had bound it.
  const path = join(folder, "imap");
  const { uid, username } = userInfo();
  const [user, login] = uid === 0 ? ["dovecot", "dovenull"] : [username, username];
  const group = execFileSync("id", ["-gn", user], { encoding: "utf8" }).trim();
  const settings = `
    base_dir = ${folder}/run
    state_dir = ${folder}/state
    log_path = ${folder}/log
    protocols = imap
    listen = 127.0.0.1
    ${certificate ? `ssl_cert = <${certificate.file}\nssl_key = <${certificate.file}` : "ssl = no"}
    auth_failure_delay = 0
    disable_plaintext_auth = no
    first_valid_uid = 1
    default_internal_user = ${user}
    default_internal_group = ${group}
    default_login_user = ${login}
    mail_location = maildir:${folder}/mail
    passdb {\n driver = static\n args = password=${PASSWORD}\n }
    userdb {\n driver = static\n args = uid=${user} gid=${group} home=${folder}\n }
    service anvil {\n chroot =\n unix_listener anvil-auth-penalty {\n mode = 0\n }\n }
    service imap-login {\n chroot =\n unix_listener ${path} {\n mode = 0666\n }\n inet_listener imap {\n port = 0\n }\n inet_listener imaps {\n port = 0\n }\n }
  `;
  writeFileSync(join(folder, "dovecot.conf"), settings);
  const child = spawn(DOVECOT, ["-F", "-c", join(folder, "dovecot.conf")], { stdio: "inherit", detached: true });
  const exited = once(child, "exit");
  let client;
  onTestFinished(async () => {
    client?.close();
    // Its own process group: an orderly stop takes a second.
    process.kill(-child.pid, "SIGKILL");
    await exited;
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  });
  await expect
    .poll(() => {
      client = new ImapFlow({
        tls: { path },
        doSTARTTLS: false,
        auth: { user: ADDRESS, pass: PASSWORD },
        logger: false,
      });
      return client.on("error", () => {}).connect();
    })
    .toBeUndefined();
  return { path, client };
}

/** A key and a self-signed certificate for 127.0.0.1, in one file. */
function makeCertificate() {
  const folder = mkdtempSync(join(tmpdir(), "mail-tls-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=mail";
  const pem = execFileSync(OPENSSL, [...request.split(" "), "-addext", "subjectAltName=IP:127.0.0.1"], {
    stdio: "pipe",
  });
  const file = join(folder, "server.pem");
  writeFileSync(file, pem);
  return { file, pem };
}

/** Real IMAP and SMTP servers. The node reaches Dovecot through a relay, so that its socket can be cut. */
export async function email(tls = "none") {
  const certificate = tls === "none" ? undefined : makeCertificate();
  const dovecot = await startDovecot(certificate);
  const sockets = new Set();
  const pass = (near) => {
    const far = connect(dovecot.path);
    for (const socket of [near, far]) sockets.add(socket.on("error", () => {}));
    near.pipe(far).pipe(near);
  };
  // On a Unix socket Dovecot has only STARTTLS.
  const relay =
    tls === "implicit" ? createTlsServer({ key: certificate.pem, cert: certificate.pem }, pass) : createServer(pass);
  const refusal = (responseCode, message) => Object.assign(new Error(message), { responseCode });
  const smtp = new SMTPServer({
    ...(certificate
      ? { secure: tls === "implicit", key: certificate.pem, cert: certificate.pem }
      : { allowInsecureAuth: true, disabledCommands: ["STARTTLS"] }),
    disableReverseLookup: true,
    closeTimeout: 1,
    onAuth: ({ password }, _, done) => done(password === PASSWORD ? null : new Error("No"), { user: ADDRESS }),
    onRcptTo({ address }, _, done) {
      if (address === service.missingRoom) return done(refusal(550, "No such user"));
      service.tries.push(Date.now());
      done(service.failing || (service.limited > 0 && service.limited--) ? refusal(451, "Try later") : null);
    },
    async onData(stream, { envelope }, done) {
      const raw = await simpleParser(stream);
      const room = envelope.rcptTo.map(({ address }) => address).join();
      if (service.filesSent) await dovecot.client.append("Sent", `Message-ID: ${raw.messageId}\r\n\r\n${raw.text}`);
      service.sent.push({ room, text: raw.text.replace(/\n$/, ""), raw });
      if (!service.hangs) done();
    },
  }).on("error", () => {});
  const [imap, submission] = [await listening(relay), await listening(smtp.server)];
  onTestFinished(() => {
    relay.close();
    smtp.close();
    service.drop();
  });
  let count = 0;
  const deliver = (bytes) => dovecot.client.append("INBOX", bytes).then(() => bytes);
  const service = {
    config: {
      type: "email",
      address: ADDRESS,
      password: "${TOKEN}",
      imap: { host: "127.0.0.1", port: imap, tls },
      smtp: { host: "127.0.0.1", port: submission, tls },
    },
    token: PASSWORD,
    certificateFile: certificate?.file,
    owner: "owner@example.com",
    stranger: "other@example.net",
    missingRoom: "gone@example.com",
    sent: [],
    tries: [],
    limited: 0,
    failing: false,
    roomOf: (address) => address,
    /** Answers the first mail that the node sent to this address, if there was one. */
    say(from, body, headers = {}) {
      const { references, messageId } = service.sent.find(({ room }) => room === from)?.raw ?? {};
      const all = {
        From: from,
        To: ADDRESS,
        Subject: "Hello",
        "Message-ID": `<${++count}@example.com>`,
        References: [references, messageId].flat().join(" ").trim(),
        "Content-Type": "text/plain; charset=utf-8",
        ...headers,
      };
      const lines = Object.entries(all).flatMap(([name, value]) => (value ? `${name}: ${value}\r\n` : []));
      return deliver(Buffer.concat([Buffer.from(`${lines.join("")}\r\n`), Buffer.from(body)]));
    },
    sayAutomatically: (from, text) => service.say(from, text, { "Auto-Submitted": "auto-replied" }),
    redeliver: deliver,
    /** As a provider that keeps a copy of each mail that it takes. */
    async fileSentMail() {
      await dovecot.client.mailboxCreate("Sent");
      service.filesSent = true;
    },
    drop() {
      for (const socket of sockets) socket.destroy();
    },
    hasControls: () => false,
    isInert: ({ raw }) => !raw.html,
  };
  return service;
}
