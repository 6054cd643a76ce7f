import { describe, expect, test } from "vitest";
import { ADDRESS, DOVECOT, email, OPENSSL } from "./services/email.ts";
import {
  arrived,
  connected,
  delivered,
  heldCall,
  linkedNode,
  linkOwner,
  messages,
  projectOn,
  stateOf,
  statusOf,
} from "./support.ts";

const multipart = (...parts) => `${parts.map((part) => `--b\r\n${part}\r\n`).join("")}--b--\r\n`;
const typed = (type, more) => ({ "Content-Type": type, ...more });

/** By the text that each should give. */
const MAILS = {
  "Both kinds": [
    multipart("Content-Type: text/plain\r\n\r\nBoth kinds", "Content-Type: text/html\r\n\r\n<p>Both <b>kinds</b></p>"),
    typed("multipart/alternative; boundary=b"),
  ],
  "See the file": [
    multipart(
      "Content-Type: text/plain\r\n\r\nSee the file",
      `Content-Type: application/pdf\r\nContent-Transfer-Encoding: base64\r\n\r\n${`${"QUJD".repeat(19)}\r\n`.repeat(40_000)}`,
    ),
    typed("multipart/mixed; boundary=b"),
  ],
  "Only HTML & no script": [
    "<style>p{}</style><p>Only <b>HTML</b> &amp; no script</p><script>x()</script><div>On 2 Jan 2027, Ambit wrote:</div><blockquote>Earlier</blockquote>",
    typed("text/html"),
  ],
  "HTML with a file": [
    multipart("Content-Type: text/html\r\n\r\n<p>HTML with a file</p>", "Content-Type: application/pdf\r\n\r\nx"),
    typed("multipart/mixed; boundary=b"),
  ],
  "Yes, do": [`Yes, do\r\n\r\nOn Sat, 2 Jan 2027 at 10:00, Ambit <\r\n${ADDRESS}> wrote:\r\n\r\n> Shall I?\r\n>\r\n`],
  "From Outlook": ["From Outlook\r\n\r\n-----Original Message-----\r\nFrom: Ambit\r\n\r\nShall I?"],
  "> Which?\nThis one": ["> Which?\r\nThis one\r\n-- \r\nA signature"],
  "Explain this:": ["Explain this:\r\n> a quotation"],
  "Café crème": [Buffer.from("Café crème", "latin1"), typed("text/plain; charset=iso-8859-1")],
  Привет: [
    "=F0=D2=C9=D7=C5=D4",
    typed("text/plain; charset=koi8-r", { "Content-Transfer-Encoding": "quoted-printable" }),
  ],
  日本語: ["k/qWe4zq", typed("text/plain; charset=Shift_JIS", { "Content-Transfer-Encoding": "base64" })],
  Grüße: ["", { Subject: "=?iso-8859-1?Q?Gr=FC=DFe?=" }],
};

const lines = (...each) => each.join("\r\n");
const header = (from, sent, subject) => [
  `${from} ${ADDRESS} <${ADDRESS}>`,
  `${sent} 2 Jan 2027 10:00`,
  `${subject} Hi`,
];
const FORWARD = "Read this\n\n-----Original Message-----\nFrom: Ann <ann@example.net>\nSent: Monday\n\nThe offer";
const NOTES = `Two lists\n${"_".repeat(30)}\nNote: the second`;

/** By the text that each should give. */
const REPLIES = {
  Outlook: [lines("Outlook", "", ...header("From:", "Sent:", "Subject:"), "", "Shall I?")],
  "Outlook on the web": [
    lines("Outlook on the web", "_".repeat(32), ...header("From:", "Sent:", "Subject:"), "Shall I?"),
  ],
  Ja: [lines("Ja", "", "-----Ursprüngliche Nachricht-----", ...header("Von:", "Gesendet:", "Betreff:"), "Soll ich?")],
  Oui: [lines("Oui", "", ...header("De :", "Envoyé :", "Objet :"), "", "Dois-je ?")],
  Yahoo: [lines(" Yahoo", `    On Saturday, 2 January 2027 at 10:00:00 GMT, <${ADDRESS}> wrote:  `, " ", " Shall I?")],
  好的: [lines("好的", "", `<${ADDRESS}> 于2027年1月2日周六 10:00写道：`, "", "> Shall I?")],
  Apple: [lines("Apple", "", `> On 2 Jan 2027, at 10:00, ${ADDRESS} wrote:`, "> ", "> \ufeffShall I?")],
  "One long line from Thunderbird": [
    lines("One long line ", "from Thunderbird", "", `On 02/01/2027 10:00, ${ADDRESS} wrote:`, "> Shall I?"),
    typed("text/plain; charset=UTF-8; format=flowed"),
  ],
  "Outlook in HTML": [
    `<p>Outlook in HTML</p><hr><div><b>From:</b> ${ADDRESS}<br><b>Sent:</b> Saturday<br><b>Subject:</b> Hi</div><p>Shall I?</p>`,
    typed("text/html"),
  ],
  [FORWARD]: [FORWARD],
  [NOTES]: [NOTES],
};

describe.skipIf(!DOVECOT)("email", () => {
  test("multipart, HTML-only, quoted and non-UTF-8 mail gives what was written, and is answered in its thread", async () => {
    const service = await email();
    const node = await linkedNode(service);
    for (const [body, headers] of Object.values(MAILS)) await service.say(service.owner, body, headers);
    const { thread } = await arrived(node, "Grüße");
    expect((await messages(node)).map(({ text }) => text)).toEqual(Object.keys(MAILS));

    await node.operator.call("reply_on_channel", { thread, text: "Ça va, 日本語" });
    const { raw } = await delivered(service, "Ça va, 日本語");
    expect(raw).toMatchObject({ subject: "Re: Hello", inReplyTo: "<13@example.com>" });
    expect(raw.references[0]).toBe("<1@example.com>");
    expect(raw.headers.get("auto-submitted")).toBe("auto-replied");
  });

  test.skipIf(!OPENSSL).each(["implicit", "starttls"])(
    "%s TLS carries mail, and only to a trusted server",
    async (tls) => {
      const service = await email(tls);
      const wary = await projectOn(service).start();
      await expect.poll(async () => (await stateOf(wary)).detail).toMatch(/certificate/);
      await (await wary.agent("free")).call("send_channel_message", { channel: "chat", text: "No", to: service.owner });
      await expect.poll(async () => (await stateOf(wary)).problem?.message).toMatch(/certificate/);

      const node = await projectOn(service, { env: { NODE_EXTRA_CA_CERTS: service.certificateFile } }).serve();
      await connected(node);
      await linkOwner(node, service);
      expect(service.sent).toHaveLength(1);
    },
  );

  test("a server without STARTTLS gets no password, and the mail waits until the setting is mended", async () => {
    const service = await email();
    const { imap, smtp } = service.config;
    const chat = { ...service.config, imap: { ...imap, tls: undefined }, smtp: { ...smtp, tls: undefined } };
    const node = await projectOn({ ...service, config: chat }).start();
    await (await node.agent("free")).call("send_channel_message", { channel: "chat", text: "Kept", to: service.owner });
    await expect
      .poll(() => stateOf(node))
      .toMatchObject({
        detail: expect.stringContaining("STARTTLS"),
        problem: { message: expect.stringContaining("STARTTLS") },
      });
    expect([service.tries, (await stateOf(node)).waiting]).toEqual([[], 1]);
    await node.apply({ channels: { chat: service.config }, agents: { free: {} } });
    await delivered(service, "Kept");
  });

  test("an address proves nothing, no mail decides, and no header can be added", async () => {
    const service = await email();
    const node = await linkedNode(service);
    const call = await heldCall(node, "The private argument");
    const notice = await delivered(service, `${node.url}/console/inbox`);
    expect(notice.text).not.toContain("The private argument");
    await service.say(service.owner, `approve ${call.id}`);
    await service.say(service.stranger, "Cites another's mail", { References: notice.raw.messageId });
    const Subject = `=?utf-8?B?${btoa(`Hi\r\nBcc: ${service.stranger}`)}?=`;
    await service.say(service.owner, "Only says so", { References: "", Subject, "Reply-To": service.stranger });
    const { thread, role } = await arrived(node, "Only says so");
    expect([role, (await arrived(node, "Cites another's mail")).role]).toEqual(["stranger", "stranger"]);
    expect(await statusOf(node, call.id)).toBe("pending");

    await node.operator.call("reply_on_channel", { thread, text: "Bcc: x@example.net\n.\nAn answer" });
    const answer = await delivered(service, "An answer");
    expect([answer.room, answer.raw.headers.has("bcc")]).toEqual([service.owner, false]);
  });

  test("replies give what was written, as each client lays them out", async () => {
    const service = await email();
    const node = await linkedNode(service);
    for (const [body, headers] of Object.values(REPLIES)) await service.say(service.owner, body, headers);
    await expect.poll(() => messages(node)).toHaveLength(Object.keys(REPLIES).length);
    expect((await messages(node)).map(({ text }) => text)).toEqual(Object.keys(REPLIES));
  });

  test("an id that a copied reply has shown to someone else proves nothing more", async () => {
    const service = await email();
    const node = await linkedNode(service);
    await service.say(service.owner, "With a copy", { Cc: `A friend <${service.stranger}>` });
    await service.say(service.owner, "Forged by the friend");
    const { role, thread } = await arrived(node, "With a copy");
    expect([role, (await arrived(node, "Forged by the friend")).role]).toEqual(["user", "stranger"]);
    await node.operator.call("reply_on_channel", { thread, text: "Only to you" });
    await service.say(service.owner, "Mine", { References: (await delivered(service, "Only to you")).raw.messageId });
    expect((await arrived(node, "Mine")).role).toBe("user");
  });

  test("after kill -9, a mail that the provider has filed as sent is not sent again", async () => {
    const service = await email();
    await service.fileSentMail();
    const project = projectOn(service);
    const first = await project.serve();
    service.hangs = true;
    await first.operator.call("send_channel_message", { channel: "chat", text: "Once", to: service.owner });
    await delivered(service, "Once");
    await first.stop("SIGKILL");
    service.hangs = false;
    const second = await project.start();
    await expect.poll(() => stateOf(second)).toMatchObject({ waiting: 0 });
    expect(service.sent).toHaveLength(1);
  });

  test("bounces, lists and the node's own mail are left out, and a responder that hides stops counting as the owner", async () => {
    const service = await email();
    const node = await linkedNode(service);
    await service.say(ADDRESS, "Its own");
    for (const headers of [{ "Return-Path": "<>" }, { Precedence: "bulk" }, { "List-Id": "<l.example.com>" }])
      await service.say(service.owner, "Automatic", headers);
    for (let round = 1; round <= 41; round++) await service.say(service.owner, `Round ${round}`);
    await arrived(node, "Round 41");
    expect((await messages(node)).map(({ role }) => role)).toEqual([...Array(40).fill("user"), "stranger"]);
  });
});
