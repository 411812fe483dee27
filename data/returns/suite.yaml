# A returns assistant, against expected values kept in a spreadsheet. The replies are invented; r8 was never answered.
name: returns
input: {path: replies.jsonl}
expectations: {path: expected.csv}
rules:
  - {name: shape, check: json_schema, schema: reply.schema.json, blocking: true}
  - {name: eligible, check: equals, field: eligible, value: {column: eligible}, points: 2}
  - {name: facts, check: contains, field: reason, phrases: {column: must_mention}, optional: true}
  - {name: no_promise, check: forbids, field: reason, phrases: [guarantee, guaranteed], whole_word: true}
