/** The files in pdfs/ were saved by Chromium, LibreOffice, Ghostscript or qpdf. Four hold the words below. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { found, startWithDocs } from "./support.ts";

const TEXT = `Refund policy The office files its official affidavit before the fiscal year ends. Efficient workflows
offload difficult reconciliation to the finance staff, whose responsibilities include authorisation and
documentation of international reimbursements. Customers on self-hosted plans receive proportional
compensation whenever infrastructure interruptions significantly exceed the contractually guaranteed
availability. The café in Zürich handles naïve requests about maxRetryCount. Administrators acknowledge
notifications immediately, investigate inconsistencies systematically, and communicate recommendations to
representatives of the organisation without unnecessary complications.`;

const saved = (name) => readFileSync(join(import.meta.dirname, "pdfs", `${name}.pdf`));
const unbroken = (text) => text.replace(/## Page \d+|[-\u2010]\n?/g, "").replace(/\s+/g, " ");

test.each(["chromium-hyphens", "libreoffice-columns", "ghostscript-ligatures", "owner-password"])(
  "%s.pdf reads as its text, and each word finds it",
  async (name) => {
    const { coder } = await startWithDocs({ "docs/a.pdf": saved(name) });
    expect(unbroken((await coder.call("read_source", { path: "docs/a.pdf" })).text)).toContain(unbroken(TEXT));
    for (const word of TEXT.match(/\p{L}{6,}/gu)) expect(await found(coder, word), word).toEqual(["docs/a.pdf"]);
  },
);

test("Arabic and Hebrew come in reading order, and a scanned page among others is marked", async () => {
  const { coder } = await startWithDocs({ "docs/a.pdf": saved("right-to-left") });
  const { text } = await coder.call("read_source", { path: "docs/a.pdf" });
  expect(text).toContain("سياسة الاسترداد للعملاء\nמדיניות החזרים\n");
  expect(text).toContain("## Page 2\n\n[No text: blank, or a scan]");
  expect(await found(coder, "الاسترداد")).toEqual(["docs/a.pdf"]);
});

/** One line in Helvetica. `letters` says what its codes stand for. */
const lineOf = (shown, letters) => `%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Count 1/Kids[3 0 R]>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 600 200]/Contents 4 0 R
/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica/ToUnicode 5 0 R>>>>>>>> endobj
4 0 obj <<>> stream
BT /F 12 Tf 20 100 Td ${shown} ET
endstream endobj
5 0 obj <<>> stream
begincmap 1 begincodespacerange <00> <ff> endcodespacerange beginbfchar ${letters} endbfchar endcmap
endstream endobj
trailer <</Root 1 0 R>>
%%EOF`;

test.each([
  ["a Chinese name", lineOf("(abbc) Tj", "<61> <6211> <62> <6600> <63> <597d>"), "我昀昀好"],
  ["a line of contents", lineOf(`(Refunds ${".".repeat(60)} 3) Tj`, "<2e> <fffd>"), "Refunds"],
  ["a table's row", lineOf("(a) Tj 100 0 Td (30) Tj 100 0 Td (b) Tj", "<61> <05d0> <62> <05d1>"), "א 30 ב"],
])("%s is not taken for garbled", async (_, file, expected) => {
  const { coder } = await startWithDocs({ "docs/a.pdf": file });
  expect((await coder.call("read_source", { path: "docs/a.pdf" })).text).toContain(expected);
});

test("text that is lost for want of a character map is said to be", async () => {
  const { coder } = await startWithDocs({ "docs/a.pdf": saved("character-map") });
  expect((await coder.call("read_source", { path: "docs/a.pdf" })).text).toMatch(
    /^\[Partly read: its Chinese.*Ref 12/s,
  );
});

test("a PDF that cannot be read is named, with the cause", async () => {
  const whole = saved("libreoffice-columns");
  const files = {
    "is cut off": whole.subarray(0, whole.length / 2),
    "is damaged": "%PDF-1.4\n%%EOF\n",
    "is empty": "",
    "is not a PDF": "<html>Please sign in</html>",
    "may be a scan": saved("scan"),
    "needs a password": saved("user-password"),
    "which letters": saved("unnamed-letters"),
  };
  const causes = Object.keys(files);
  const { coder } = await startWithDocs(Object.fromEntries(causes.map((cause, n) => [`docs/${n}.pdf`, files[cause]])));
  expect((await coder.call("context_status", {})).unreadable).toEqual(
    causes.map((cause, n) => ({ path: `docs/${n}.pdf`, reason: expect.stringContaining(cause) })),
  );
});
