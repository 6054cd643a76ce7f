import "./spend.css";
import type { ReactNode } from "react";
import { Empty, Loaded, type ResultOf, useAction } from "../../kit/index.ts";

type Limit = ResultOf<"get_spend">[number];

/** The running total across the limit's window, in a box of 100 by 100 whose top is the limit. */
function outline({ slots, windowMs = 1, limit, used }: Limit): string {
  let total = 0;
  const steps = slots.map(({ ago, amount }) => {
    total += amount;
    return `H${Math.max(0, 98 - (ago / windowMs) * 98)}V${100 - (total / Math.max(limit, used, 1e-6)) * 100}`;
  });
  return `M0 100${steps.join("")}H100V100`;
}

function Chart({ of }: { of: Limit }): ReactNode {
  const { name, used, limit, windowMs } = of;
  const [meter, period] = name.split("Per");
  const amount = (value: number): string =>
    value.toLocaleString("en", meter === "usd" ? { style: "currency", currency: "USD" } : {});
  const caption = `${meter === "usd" ? "" : `${meter} `}${period ? `per ${period.toLowerCase()}` : "in all"}`;
  return (
    <figure className={`spend ${used >= limit ? "bad" : used >= limit * 0.8 ? "warn" : "info"}`}>
      <figcaption>
        <strong>{amount(used)}</strong>{" "}
        <span className="muted">
          of {amount(limit)} {caption}
        </span>
      </figcaption>
      {windowMs ? (
        <>
          <svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label="Running total against the limit">
            <path d={outline(of)} />
          </svg>
          <small className="heading muted">
            <span>1 {period?.toLowerCase()} ago</span>
            <span>now</span>
          </small>
        </>
      ) : (
        <progress value={used} max={limit} aria-label={caption} />
      )}
    </figure>
  );
}

export function Spend({ agent }: { agent: string }): ReactNode {
  return (
    <Loaded query={useAction("get_spend", { agent }, { everyMs: 5000 })}>
      {(limits) =>
        limits.length > 0 ? (
          <div className="spends">
            {limits.map((limit) => (
              <Chart key={limit.name} of={limit} />
            ))}
          </div>
        ) : (
          <Empty title="This agent has no budget" command="budget: { callsPerMinute: 60, usdPerDay: 2 }">
            Give it one in ambit.yaml, and its spend is capped and charted here.
          </Empty>
        )
      }
    </Loaded>
  );
}
