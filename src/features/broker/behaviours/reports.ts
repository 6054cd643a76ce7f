import { z } from "zod";
import { defineAction } from "../../../kernel/action.ts";
import type { Kernel } from "../../../kernel/feature.ts";
import type { JsonObject } from "../../../protocols/json.ts";
import { findRecord, keep } from "../records.ts";
import { BROKER, confidence, content, fields, instant, reference, references, severity, text } from "./common.ts";

const about = reference.describe("What it is about. The id of a record links the two.");

/** The affordances whose whole effect is to keep what the agent says, for `retrieve`. */
export function reportActions({ store }: Kernel) {
  const report = <const Name extends string, Shape extends z.ZodRawShape>(
    name: Name,
    actionType: string,
    what: string,
    shape: Shape,
  ) =>
    defineAction({
      ...BROKER,
      name,
      actionType,
      description: `Keep ${what}.`,
      input: z.object(shape),
      async run(input, call) {
        const given: JsonObject = input;
        const ref = given.subjectRef ?? given.observationRef;
        const subject =
          typeof ref === "string" && ref.startsWith("urn:uuid:") ? await findRecord(store.db, call, ref) : undefined;
        return keep(call, { kind: actionType, content: given, ref: subject?.id });
      },
    });
  return [
    report("report", "Report", "a report of what you observed", {
      observationRef: about,
      findings: content,
      status: z.enum(["nominal", "warning", "error", "critical"]).optional(),
      recommendations: content.optional(),
    }),
    report("flag", "Flag", "a note that something needs attention", {
      subjectRef: about,
      reason: text,
      severity: severity.optional(),
    }),
    report("emit_insight", "EmitInsight", "an insight, with the sources that it rests on", {
      insightType: text,
      title: text,
      description: text,
      confidence,
      sourceReferences: references,
      severity: severity.optional(),
    }),
    report("report_anomaly", "DetectAnomaly", "an anomaly that you detected", {
      anomalyType: text,
      metric: text,
      actualValue: z.union([z.number(), text]),
      expectedValue: z.union([z.number(), text]).optional(),
      confidence,
      detectedAt: instant,
    }),
    report("keep_report", "GenerateReport", "a report in sections", {
      reportType: text,
      title: text,
      sections: z.array(content).min(1),
      format: text.optional(),
      includeCharts: z.boolean().optional().describe("Kept as a note for whoever renders it."),
    }),
    report("keep_review", "Review", "your review of a piece of work", {
      subjectRef: about,
      findings: content,
      summary: text.optional(),
    }),
    report("request_changes", "RequestChanges", "the changes that a piece of work needs", {
      subjectRef: about,
      changes: content,
    }),
    report("keep_comment", "Comment", "a comment", { subjectRef: about, comment: text }),
    report("flag_security", "FlagSecurity", "a security concern", { subjectRef: about, reason: text, severity }),
    report("report_results", "ReportResults", "the results of a test run", {
      subjectRef: about,
      passed: z.int().min(0),
      failed: z.int().min(0),
      skipped: z.int().min(0).optional(),
      details: fields.optional(),
    }),
    report("flag_regression", "FlagRegression", "a regression that a test found", { subjectRef: about, reason: text }),
  ];
}
