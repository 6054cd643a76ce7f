/** GCP's closed lists. They stand apart so that a node can name them without building the message schemas. */

export const QUERY_MODES = ["text", "semantic", "structured", "hybrid"] as const;
export const DENIAL_MODES = ["error", "empty-result", "fallback-if-allowed"] as const;
export const KNOWLEDGE_TYPES = [
  "rag",
  "logs",
  "events",
  "decisions",
  "issues",
  "documents",
  "metrics",
  "text",
  "custom",
] as const;
