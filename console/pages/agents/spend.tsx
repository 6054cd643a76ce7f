import "./spend.css";
import type { ReactNode } from "react";
import { Empty, Loaded, type ResultOf, Time, useAction } from "../../kit/index.ts";

interface Series extends Pick<ResultOf<"get_spend">[number], "used" | "windowMs" | "slots"> {
  readonly meter: string;
  readonly limit?: number;
  readonly period?: string;
}

/** The running total across the window, in a box of 100 by 100 whose top is the limit, if there is one. */
function outline({ slots, windowMs = 1, used, limit = used * 1.25 }: Series): string {
  let total = 0;
  const steps = slots.map(({ ago, amount }) => {
    total += amount;
    return `H${Math.max(0, 98 - (ago / windowMs) * 98)}V${100 - (total / Math.max(limit, used, 1e-6)) * 100}`;
  });
  return `M0 100${steps.join("")}H100V100`;
}

function Chart(series: Series): ReactNode {
  const { meter, period, used, limit, windowMs } = series;
  const amount = (value: number): string =>
    value.toLocaleString("en", meter === "usd" ? { style: "currency", currency: "USD" } : {});
  const unit = meter === "usd" ? "" : `${meter} `;
  const caption =
    limit === undefined ? `${unit}with no limit` : `of ${amount(limit)} ${unit}${period ? `per ${period}` : "in all"}`;
  const share = limit === undefined ? 0 : limit === 0 ? 1 : used / limit;
  return (
    <figure className={`spend ${share >= 1 ? "bad" : share >= 0.8 ? "warn" : "info"}`}>
      <figcaption>
        <strong>{amount(used)}</strong> <span className="muted">{caption}</span>
      </figcaption>
      {windowMs ? (
        <>
          <svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label="Running total">
            <path d={outline(series)} />
          </svg>
          <small className="heading muted">
            <span>{period ? `1 ${period} ago` : <Time at={Date.now() - windowMs} />}</span>
            <span>now</span>
          </small>
        </>
      ) : (
        <progress value={used} max={limit} aria-label={caption} />
      )}
    </figure>
  );
}

function Unlimited({ agent }: { agent: string }): ReactNode {
  const meters = useAction("get_logged_spend", { agent }, { live: false, everyMs: 5000 }).data ?? [];
  return (
    <div className="spends">
      {meters.map((series) => (
        <Chart key={series.meter} {...series} />
      ))}
      <Empty title="This agent has no budget" command="budget: { usdPerDay: 2 }">
        Give it one in ambit.yaml to cap its spend.
      </Empty>
    </div>
  );
}

export function Spend({ agent }: { agent: string }): ReactNode {
  return (
    <Loaded query={useAction("get_spend", { agent }, { everyMs: 5000 })}>
      {(limits) =>
        limits.length > 0 ? (
          <div className="spends">
            {limits.map((limit) => {
              const [meter = "", period] = limit.name.toLowerCase().split("per");
              return <Chart key={limit.name} {...limit} meter={meter} period={period} />;
            })}
          </div>
        ) : (
          <Unlimited agent={agent} />
        )
      }
    </Loaded>
  );
}
