import { ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BasicTracerProvider, BatchSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { callOf, type Entry } from "../../kernel/log/entry.ts";
import { VERSION } from "../../platform/package.ts";
import { traceparentOf } from "../../protocols/trace-context.ts";

export interface Traces {
  observe(entry: Entry): void;
  stop(): Promise<void>;
}

/** Exports one span for each call that ends. A span holds what its entry does, and never an input or a result. */
export function createTraces(node: string, url: string, headers: Record<string, string>): Traces {
  // The ids were fixed when the call began, and may already have been passed on.
  let own = "";
  const provider = new BasicTracerProvider({
    resource: resourceFromAttributes({
      "service.name": "ambit",
      "service.namespace": node,
      "service.version": VERSION,
    }),
    idGenerator: { generateTraceId: () => own.slice(3, 35), generateSpanId: () => own.slice(36, 52) },
    spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter({ url, headers }), { scheduledDelayMillis: 1000 })],
  });
  const tracer = provider.getTracer("ambit");
  return {
    observe({ id, at, ms = 0, traceparent, action, agent, outcome, rule, code, via }) {
      own = traceparentOf(callOf(id), traceparent);
      const [, traceId = "", spanId = "", flags = ""] = traceparent?.split("-") ?? [];
      const parent = traceparent
        ? trace.setSpanContext(ROOT_CONTEXT, {
            traceId,
            spanId,
            traceFlags: Number.parseInt(flags, 16),
            isRemote: true,
          })
        : ROOT_CONTEXT;
      const attributes = {
        "ambit.trace_id": id,
        "ambit.agent": agent,
        "ambit.outcome": outcome,
        "ambit.rule": rule,
        "ambit.via": via,
        "error.type": code,
      };
      const span = tracer.startSpan(
        action,
        { kind: SpanKind.SERVER, startTime: new Date(Date.parse(at) - ms), attributes },
        parent,
      );
      if (outcome !== "succeeded") span.setStatus({ code: SpanStatusCode.ERROR });
      span.end(new Date(at));
    },
    stop: () => provider.shutdown(),
  };
}
