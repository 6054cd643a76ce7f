/** A reason that can be shown to whoever may read the document. */
export class Unreadable extends Error {}
