# Written by `evalbatch scorecard update`. Commit it, and do not edit it.
cases:
  circles:
    passes: 3
    runs: 3
  fractions:
    passes: 3
    runs: 3
  leaves:
    passes: 3
    runs: 3
  magnets:
    passes: 3
    runs: 3
  maps:
    passes: 3
    runs: 3
  streets:
    failures:
      british: 3
    passes: 0
    runs: 3
checksum: af6ccd0665d05206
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
format_version: 1
gates:
- detail: 0 of 18 failed
  name: 'sections: at most 0 failures'
  rule: sections
  status: passed
- detail: 83.3% (15 of 18)
  name: 'british: pass rate at least 80%'
  rule: british
  status: passed
- detail: 'drop not checked: no baseline'
  name: 'whole rows: drop at most 5 points'
  rule: null
  status: skipped
overall:
  failed: 3
  outcomes:
    ok: 18
  passed: 15
rules:
  brief:
    failed: 0
    passed: 18
  british:
    failed: 3
    passed: 15
  sections:
    failed: 0
    passed: 18
runs: 3
segments:
  scenario:
    geography:
      failed: 3
      passed: 3
      rules:
        brief:
          failed: 0
          passed: 6
        british:
          failed: 3
          passed: 3
        sections:
          failed: 0
          passed: 6
    maths:
      failed: 0
      passed: 6
      rules:
        brief:
          failed: 0
          passed: 6
        british:
          failed: 0
          passed: 6
        sections:
          failed: 0
          passed: 6
    science:
      failed: 0
      passed: 6
      rules:
        brief:
          failed: 0
          passed: 6
        british:
          failed: 0
          passed: 6
        sections:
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
