# Three invented traces of an agent that cancels orders. docs/conversations.md walks through them.
input: {path: spans.jsonl, format: otel, group_by: trace_id}
rules:
  - {name: quick, check: range, column: latency_ms, max: 30000}
  - {name: cancelled, check: tool_calls, names: [cancel_order]}
  - {name: no_loop, check: tool_calls, max_calls: 3}
