/** HTTP status of each code that the kernel raises. Other codes name their own, or get 400. */
const STATUS: Readonly<Record<string, number>> = {
  approval_pending: 202,
  unauthenticated: 401,
  denied: 403,
  forbidden: 403,
  halted: 403,
  approval_denied: 403,
  approval_expired: 403,
  unknown_action: 404,
  not_found: 404,
  conflict: 409,
  outcome_unknown: 409,
  cancelled: 409,
  too_large: 413,
  paused: 423,
  budget_exceeded: 429,
  internal: 500,
  unavailable: 503,
  log_unavailable: 503,
};

export type Details = Readonly<Record<string, unknown>>;

/** RFC 9457 problem details, with Ambit's stable `code`. */
export interface Problem extends Details {
  readonly title: string;
  readonly status: number;
  readonly code: string;
  readonly detail: string;
}

/** An error whose message is safe to show to the caller. Any other error is reported as `internal`. */
export class AmbitError extends Error {
  override readonly name = "AmbitError";
  readonly code: string;
  readonly status: number;
  readonly details: Details;

  constructor(code: string, message: string, options: { status?: number; details?: Details; cause?: unknown } = {}) {
    super(message, { cause: options.cause });
    this.code = code;
    this.status = options.status ?? STATUS[code] ?? 400;
    this.details = options.details ?? {};
  }

  toProblem(): Problem {
    const { code, status, message } = this;
    return { ...this.details, title: code.replaceAll("_", " "), status, code, detail: message };
  }

  static fromProblem({ title: _title, status, code, detail, ...details }: Problem): AmbitError {
    return new AmbitError(code, detail, { status, details });
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
