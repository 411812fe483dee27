# An offline pipeline writes a lesson in sections and corrects Americanisms. scores.yaml is its committed scorecard.
# After editing a prompt, a case or the pipeline: evalbatch scorecard update data/lessons/suite.yaml
name: lessons
generate:
  cases: cases.jsonl
  command: [python, pipeline.py]
segments: [scenario]
rules:
  - {name: sections, check: length, field: sections, unit: items, min: 3, max: 3, blocking: true}
  - {name: british, check: spelling, field: "sections[*].text", variety: british}
  - {name: brief, check: length, field: "sections[*].text", unit: words, min: 5, max: 40}
correctors:
  - {name: spelling, column: corrections}
scorecard:
  path: scores.yaml
  watch: [prompts/**, pipeline.py]
gates:
  - {rule: sections, max_failures: 0}
  - {rule: british, min_pass_rate: 0.8}
  - {max_drop: 0.05}
