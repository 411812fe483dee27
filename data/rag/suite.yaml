# A help desk answers from two retrieved passages. The questions, passages and answers are invented.
name: rag
input: {path: answers.jsonl}
show: [question]
rules:
  - {name: found, check: retrieval, column: retrieved, relevant: {column: gold}, k: 2}
  - {name: cited, check: citations, sources: 2}
  - {name: real_figures, check: grounded, source: {column: passages}}
