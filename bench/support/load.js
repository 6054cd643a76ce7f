import { Pool } from "undici";

export const percentile = (values, fraction) =>
  values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * fraction))];
export const median = (values) => percentile(values, 0.5);

/** Gives `request(path, body, headers)` over kept connections. It POSTs JSON, or GETs if there is no body. */
export function httpClient(url, fixedHeaders = {}) {
  const pool = new Pool(url);
  const common = { "content-type": "application/json", ...fixedHeaders };
  return (path, body, headers) =>
    new Promise((resolve, reject) => {
      const [chunks, response] = [[], {}];
      pool.dispatch(
        {
          path,
          method: body === undefined ? "GET" : "POST",
          headers: { ...common, ...headers },
          body: typeof body === "string" ? body : JSON.stringify(body),
        },
        {
          onRequestStart() {},
          onResponseStart: (_, status, headers) => Object.assign(response, { status, headers }),
          onResponseData: (_, chunk) => chunks.push(chunk),
          onResponseEnd: () => resolve({ ...response, text: Buffer.concat(chunks).toString() }),
          onResponseError: (_, error) => reject(error),
        },
      );
    });
}

/** Keeps `connections` calls in flight until `seconds` pass or `calls` are made. `call(n)` must check its reply. */
export async function load(
  call,
  { connections = 32, seconds = Number.POSITIVE_INFINITY, calls = Number.POSITIVE_INFINITY },
) {
  const [times, began] = [[], performance.now()];
  let next = 0;
  const worker = async () => {
    for (let now = began; now - began < seconds * 1000 && next < calls; ) {
      const before = performance.now();
      await call(next++);
      now = performance.now();
      times.push(now - before);
    }
  };
  await Promise.all(Array.from({ length: connections }, worker));
  return {
    rate: (times.length * 1000) / (performance.now() - began),
    p50: median(times),
    p99: percentile(times, 0.99),
  };
}

/** Warms each contender up, then gives them turns, so that a noisy moment hits all alike. Gives each one's medians. */
export async function compare(contenders, { rounds = 3, warmUp = 1, ...options }) {
  const entries = Object.entries(contenders).map(([name, call]) => ({ name, call, runs: [] }));
  for (const { call } of entries) await load(call, { ...options, seconds: warmUp });
  for (let round = 0; round < rounds; round++)
    for (const { call, runs } of entries) runs.push(await load(call, options));
  const medians = (runs) =>
    Object.fromEntries(["rate", "p50", "p99"].map((key) => [key, median(runs.map((run) => run[key]))]));
  return Object.fromEntries(entries.map(({ name, runs }) => [name, medians(runs)]));
}

const figure = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });

/** Prints Ambit's figure beside another's, and whether their ratio meets `atLeast` or `atMost`. */
export function report(what, unit, ours, [other, theirs], { atLeast, atMost } = {}) {
  const ratio = ours / theirs;
  const verdict = (met, target) => `  target ${target}: ${met ? "met" : "MISSED"}`;
  const target = atLeast
    ? verdict(ratio >= atLeast, `>= ${atLeast}x`)
    : atMost
      ? verdict(ratio <= atMost, `<= ${atMost}x`)
      : "";
  console.log(`${what}: ${figure(ours)} ${unit}; ${other} ${figure(theirs)}; ${ratio.toFixed(2)}x${target}`);
}
