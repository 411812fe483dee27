# Written by `evalbatch scorecard update`. Commit it, and do not edit it.
cases:
  circles:
    passes: 3
    runs: 3
    segments:
      scenario: maths
  fractions:
    passes: 3
    runs: 3
    segments:
      scenario: maths
  leaves:
    passes: 3
    runs: 3
    segments:
      scenario: science
  magnets:
    passes: 3
    runs: 3
    segments:
      scenario: science
  maps:
    passes: 3
    runs: 3
    segments:
      scenario: geography
  streets:
    failures:
      british: 3
    passes: 0
    runs: 3
    segments:
      scenario: geography
checksum: aa7c11bf2d2c6279
correctors:
  spelling:
    by_segment:
      scenario:
        geography:
          correction_failure_rate: 1.0
          correction_rate: 0.16666666666666666
          corrections_attempted: 3
          corrections_by_section:
            activity: 3
          corrections_failed: 3
          corrections_not_needed: 15
        maths:
          correction_failure_rate: 0.0
          correction_rate: 0.16666666666666666
          corrections_attempted: 3
          corrections_by_section:
            activity: 3
          corrections_failed: 0
          corrections_not_needed: 15
        science:
          correction_failure_rate: 0.0
          correction_rate: 0.16666666666666666
          corrections_attempted: 3
          corrections_by_section:
            activity: 3
          corrections_failed: 0
          corrections_not_needed: 15
    correction_failure_rate: 0.3333333333333333
    correction_rate: 0.16666666666666666
    corrections_attempted: 9
    corrections_by_section:
      activity: 9
    corrections_failed: 3
    corrections_not_needed: 45
definitions:
  metric: {}
  rule:
    brief: 174751254922656
    british: 225741652150491
    sections: 58054053795227
format_version: 3
gates:
- baseline: null
  baseline_runs: []
  detail: 0 of 18 failed
  drop_unchecked: null
  figure: 0
  limit: 0
  metric: null
  name: 'sections: at most 0 failures'
  rule: sections
  status: passed
- baseline: null
  baseline_runs: []
  detail: 83.3% (15 of 18)
  drop_unchecked: null
  figure: 0.8333333333333
  limit: 0.8
  metric: null
  name: 'british: pass rate at least 80%'
  rule: british
  status: passed
- baseline: null
  baseline_runs: []
  detail: 'drop not checked: no baseline'
  drop_unchecked: no baseline
  figure: null
  limit: null
  metric: null
  name: 'whole rows: drop at most 5 points'
  rule: null
  status: skipped
overall:
  effective_rows: 3.489
  failed: 3
  outcomes:
    ok: 18
  passed: 15
rules:
  brief:
    effective_rows: 3.489
    failed: 0
    passed: 18
  british:
    effective_rows: 3.489
    failed: 3
    passed: 15
  sections:
    effective_rows: 3.489
    failed: 0
    passed: 18
runs: 3
segments:
  scenario:
    geography:
      effective_rows: 0.06
      failed: 3
      passed: 3
      rules:
        brief:
          effective_rows: 0.06
          failed: 0
          passed: 6
        british:
          effective_rows: 0.06
          failed: 3
          passed: 3
        sections:
          effective_rows: 0.06
          failed: 0
          passed: 6
    maths:
      effective_rows: 0.06
      failed: 0
      passed: 6
      rules:
        brief:
          effective_rows: 0.06
          failed: 0
          passed: 6
        british:
          effective_rows: 0.06
          failed: 0
          passed: 6
        sections:
          effective_rows: 0.06
          failed: 0
          passed: 6
    science:
      effective_rows: 0.06
      failed: 0
      passed: 6
      rules:
        brief:
          effective_rows: 0.06
          failed: 0
          passed: 6
        british:
          effective_rows: 0.06
          failed: 0
          passed: 6
        sections:
          effective_rows: 0.06
          failed: 0
          passed: 6
sources:
  files:
    cases.jsonl: 8304d834922af3ac
    pipeline.py: 8ef4579de0004736
    prompts/activity.txt: cdb443c0dcb71939
    prompts/review.txt: f842144e7f629255
    prompts/starter.txt: 4aa01f9e3ca649fe
  suite: e7b7459ccfcbe387
suite: lessons
