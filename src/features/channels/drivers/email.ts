/** Email: IMAP in, SMTP out. The mailbox is only read, never changed. */
import { createHmac, hash, timingSafeEqual } from "node:crypto";
import { ImapFlow } from "imapflow";
import { createTransport, type NodemailerError } from "nodemailer";
import { messageOf } from "../../../protocols/problem.ts";
import { clip } from "../../../protocols/text.ts";
import { GiveUp } from "../../../services/jobs/index.ts";
import { type Driver, type Inbound, type Intake, Misconfigured, Session, type Surroundings } from "../driver.ts";
import type { ChannelOf } from "../settings.ts";
import { TRAITS } from "../types.ts";
import { isAutomatic, newText, parse, recipientsOf, textOf } from "./mail-text.ts";

type Email = ChannelOf<"email">;

/** The text comes first in a mail, so a cut loses only attachments, which are not kept. */
const MAX_BYTES = 2 * 1024 * 1024;
/** For a server without IDLE, or a notice that was lost. */
const POLL_MS = 60_000;
const MESSAGE_ID = /^<[!-;=?-~]{1,250}>$/;

const tlsOf = ({ port, tls }: Email["imap"]) => tls ?? (port === 465 || port === 993 ? "implicit" : "starttls");
const oneLine = (text: string): string => clip(text.replace(/[\s\p{Cc}]+/gu, " ").trim(), 200).toWellFormed();

const exposedMark = (id: string): string => `exposed ${hash("sha256", id)}`;

interface Read {
  readonly message: Inbound;
  readonly exposed: readonly string[];
}

const badLogin = (protocol: string): Misconfigured =>
  new Misconfigured(
    `The ${protocol} server refused the login. Check user and password (many providers need an app password), then: ambit secret set NAME`,
  );

export function emailDriver(
  { address, user = address, password, imap, smtp }: Email,
  { keys, now }: Surroundings,
): Driver {
  const auth = { user, pass: password };
  const key = keys.bytes("mail-message-ids");

  /** Only whoever received this mail knows its id, so a reply that cites it comes from someone who reads that mailbox. */
  function messageIdFor(id: string, recipient: string): string {
    const proof = createHmac("sha256", key).update(`${id} ${recipient.toLowerCase()}`).digest("hex").slice(0, 32);
    return `<${id}.${proof}@${address.split("@")[1]}>`;
  }

  function wasSentTo(recipient: string, cited: string): boolean {
    const expected = messageIdFor(cited.slice(1, cited.indexOf(".")), recipient);
    return timingSafeEqual(hash("sha256", cited, "buffer"), hash("sha256", expected, "buffer"));
  }

  /** `exposed` are the node's ids that this mail shows to someone else. They prove nothing from then on. */
  async function read(source: Buffer, marks: ReadonlyMap<string, string>): Promise<Read | undefined> {
    const mail = await parse(source);
    const account = mail.from?.value[0]?.address?.toLowerCase() ?? "";
    if (account === address || !TRAITS.email.room.test(account) || isAutomatic(mail)) return undefined;
    const valid = (ids: unknown[]): string[] =>
      ids
        .flat()
        .map(String)
        .filter((id) => MESSAGE_ID.test(id));
    const [cited, [replyTo]] = [valid([mail.references, mail.inReplyTo]), valid([mail.messageId])];
    const [id, subject] = [replyTo ?? hash("sha256", source), oneLine(mail.subject ?? "")];
    const proofs = cited.filter((each) => wasSentTo(account, each) && !marks.has(exposedMark(each)));
    const copied = recipientsOf(mail).some((each) => each !== address && each !== account);
    const message = {
      id,
      account,
      proven: proofs.length > 0,
      direct: true,
      // Never Reply-To, which would let a forger have the answer sent elsewhere.
      place: { room: account, thread: cited[0] ?? id, subject, replyTo },
      text: newText(await textOf(mail), address) || subject,
    };
    return { message, exposed: copied ? proofs : [] };
  }

  async function readNew(client: ImapFlow, intake: Intake, validity: string, uidNext: number): Promise<void> {
    const advance = (uid: number): Promise<void> => intake.advance(address, `${validity} ${uid} ${now()}`);
    const marks = await intake.cursors();
    const cursor = marks.get(address);
    // What was in the mailbox before the channel was added is left alone.
    if (!cursor) await advance(uidNext - 1);
    const [known, last, at] = cursor?.split(" ") ?? [validity, uidNext - 1];
    // RFC 9051 §2.3.1.1: under a new UIDVALIDITY the old numbers mean nothing.
    const after = known === validity ? Number(last) : 0;
    const wanted = known === validity ? { uid: `${after + 1}:*` } : { since: new Date(Number(at) - 86_400_000) };
    const uids = await client.search(wanted, { uid: true });
    if (!uids) throw new Error("The IMAP server could not search the mailbox.");
    for (const uid of uids.filter((each) => each > after).sort((a, b) => a - b)) {
      const fetched = await client.fetchOne(String(uid), { source: { maxLength: MAX_BYTES } }, { uid: true });
      if (!client.usable) return;
      const unreadable = (error: unknown): Promise<void> =>
        intake.problem(`Mail ${uid} is unreadable: ${messageOf(error)}`);
      const source = fetched ? fetched.source : undefined;
      const { message, exposed = [] } = (source && (await read(source, marks).catch(unreadable))) || {};
      if (message) await intake.message(message);
      for (const mark of exposed.map(exposedMark)) {
        marks.set(mark, "");
        await intake.advance(mark, "");
      }
      await advance(uid);
    }
  }

  function imapClient(): ImapFlow {
    const tls = tlsOf(imap);
    const security = { secure: tls === "implicit", doSTARTTLS: tls === "starttls" };
    return new ImapFlow({ host: imap.host, port: imap.port, ...security, auth, logger: false, autoIdleDelay: 100 });
  }

  /** SMTP has no key that makes a mail go once, but some providers file what they have taken under Sent. */
  async function isInSent(messageId: string): Promise<boolean> {
    const client = imapClient().on("error", () => {});
    try {
      await client.connect();
      const sent = (await client.list()).find(({ specialUse }) => specialUse === "\\Sent");
      if (!sent) return false;
      await client.mailboxOpen(sent.path, { readOnly: true });
      return ((await client.search({ header: { "message-id": messageId } })) || []).length > 0;
    } catch {
      // A repeat does less harm than a loss.
      return false;
    } finally {
      client.close();
    }
  }

  return {
    async listen(intake, signal) {
      const session = new Session(signal);
      const client = imapClient();
      let poll: NodeJS.Timeout | undefined;
      client.on("error", (error) => session.end(error));
      client.on("close", () => session.inTurn(() => session.end()));
      session.inTurn(async () => {
        await client.connect().catch((error: { authenticationFailed?: boolean; serverResponseCode?: string }) => {
          throw error.authenticationFailed && error.serverResponseCode !== "UNAVAILABLE" ? badLogin("IMAP") : error;
        });
        const { uidValidity, uidNext } = await client.mailboxOpen("INBOX", { readOnly: true });
        const check = (): Promise<void> => readNew(client, intake, String(uidValidity), uidNext);
        client.on("exists", () => session.inTurn(check));
        if (!session.over) poll = setInterval(() => session.inTurn(check), POLL_MS);
        await check();
        await intake.connected(address);
      });
      await session.ended.finally(() => {
        clearInterval(poll);
        client.close();
      });
    },

    async send({ id, repeat, place: { room, thread, replyTo, subject }, text }) {
      const messageId = messageIdFor(id, room);
      if (repeat && (await isInSent(messageId))) return;
      const tls = tlsOf(smtp);
      const security = { secure: tls === "implicit", requireTLS: tls === "starttls", ignoreTLS: tls === "none" };
      const transport = createTransport({ host: smtp.host, port: smtp.port, ...security, auth, socketTimeout: 60_000 });
      const title = oneLine(subject || "A message from Ambit");
      await transport
        .sendMail({
          from: address,
          to: { name: "", address: room },
          subject: replyTo && !/^re:/i.test(title) ? `Re: ${title}` : title,
          text,
          messageId,
          inReplyTo: replyTo,
          references: [...new Set([thread, replyTo])].filter((each): each is string => MESSAGE_ID.test(each ?? "")),
          headers: { "Auto-Submitted": replyTo ? "auto-replied" : "auto-generated", "X-Auto-Response-Suppress": "All" },
        })
        .catch((error: NodemailerError) => {
          if ((error.responseCode ?? 0) < 500) throw error;
          if (error.code === "EAUTH") throw badLogin("SMTP");
          // A refusal of the connection, such as for want of STARTTLS, says nothing about this mail.
          if (error.code !== "EENVELOPE" && error.code !== "EMESSAGE") throw error;
          throw new GiveUp(`The SMTP server refused it: ${error.response}`);
        });
    },
  };
}
