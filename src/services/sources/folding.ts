/** The spellings that matching does not tell apart, in documents and in records. */
const PLAIN_LETTERS: Readonly<Record<string, string>> = {
  ß: "ss",
  ø: "o",
  æ: "ae",
  œ: "oe",
  ł: "l",
  đ: "d",
  ı: "i",
  ς: "σ",
};
/** Accents, the optional vowels of Hebrew and Arabic, and invisible marks that may stand inside a word. */
const IGNORED = /[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0670](?<=\p{M})|\u0640|\u00ad|\u2060/gu;

export const isAscii = (text: string): boolean => !/[\u0080-\uffff]/.test(text);

export const withoutMarks = (text: string): string => text.normalize("NFKD").replace(IGNORED, "").normalize("NFC");

export const plainLetters = (text: string): string =>
  text.toLowerCase().replace(/[ßøæœłđıς]/g, (letter) => PLAIN_LETTERS[letter] ?? letter);

export const folded = (text: string): string => (isAscii(text) ? text.toLowerCase() : plainLetters(withoutMarks(text)));
