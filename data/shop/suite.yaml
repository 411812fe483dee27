# A support sorter answers in JSON. The replies are invented, and one segment is worse than the rest.
name: shop
input: {path: replies.jsonl, reply: text}
segments: [model, locale]
extract: {got: label}
rules:
  - {name: parses, check: json, type: object, blocking: true}
  - {name: label, check: equals, field: label, value: {column: want}}
  - {name: urgency, check: range, field: urgency, min: 1, max: 3, integer: true}
  - name: wording
    description: Short, and promises nothing.
    check: all
    field: reply
    of:
      - {check: length, min: 1, max: 120}
      - {check: forbids, phrases: [refund has been, guaranteed]}
gates:
  - {rule: parses, min_pass_rate: 0.95}
  - {rule: label, min_pass_rate: 0.8, by: locale, level: warn}

# To score a live model in place of the recorded replies, set OPENAI_API_KEY (and OPENAI_BASE_URL for another server):
#   evalbatch generate data/shop/suite.yaml --out live.jsonl && evalbatch run data/shop/suite.yaml live.jsonl
generate:
  cases: cases.jsonl
  model: {name: gpt-4o-mini, max_tokens: 120}
  system: >-
    You sort messages to a homeware shop. Answer with JSON alone, such as
    {"label": "billing", "urgency": 2, "reply": "We are checking the payment."}
    The label is billing, delivery or other. Urgency is 1, 2 or 3. The reply is one short sentence that promises nothing.
  prompt: "{message}"
