"""`judge sample` and `judge calibrate`."""

import logging
from contextlib import closing
from pathlib import Path

import msgspec
import polars as pl

from evalbatch.arguments import Inputs, Progress, StrPath
from evalbatch.checks.judge import Judge
from evalbatch.errors import EvalbatchError, InputError, choices_hint
from evalbatch.judge.agreement import MIN_ITEMS
from evalbatch.judge.asking import CachedJudge, Question
from evalbatch.judge.calibration import Calibration, measure
from evalbatch.judge.judging import waits_for, warn_of_refusals
from evalbatch.judge.labels import blank_sheet, read_sheet
from evalbatch.judge.prompt import read_item
from evalbatch.judge.verdict import read_verdict, without_reasoning
from evalbatch.scoring.records import to_records
from evalbatch.scoring.scorer import Scored, Scorer
from evalbatch.sources.files.slices import BATCH_BYTES, plan_tasks, read_task
from evalbatch.store.files import cache_folder, refuse_to_replace, write_atomically
from evalbatch.suite import Suite, load_suite
from evalbatch.suite.files import header_names, input_files, load_expectations
from evalbatch.suite.loader import SuiteSource
from evalbatch.values.column import Values
from evalbatch.values.plain import plain

log = logging.getLogger("evalbatch")


def _judge_rule(suite: Suite, name: str) -> tuple[str, Judge]:
    rule = suite.rule(name)
    if rule is None or not isinstance(rule.check, Judge):
        judged = [each.name for each in suite.rules if not each.check.is_code]
        raise EvalbatchError(f"The suite has no judge rule '{name}'. {choices_hint(name, judged, 'judge rules')}")
    return rule.name, rule.check


def judge_sample(
    suite: SuiteSource,
    rule: str,
    inputs: Inputs | None = None,
    *,
    out: StrPath,
    size: int = MIN_ITEMS,
    force: bool = False,
) -> int:
    """Write a sheet of replies that the judge would be asked about, drawn evenly from the segments. Calls no model."""
    suite = load_suite(suite)
    rule, _ = _judge_rule(suite, rule)
    refuse_to_replace(Path(out), force)
    sheet = _in_turns(_candidates(suite, rule, inputs, size)).head(size)
    if sheet.height < MIN_ITEMS:
        raise InputError(
            f"Only {sheet.height} different replies would reach the judge, and calibration needs {MIN_ITEMS}."
            " Give more input."
        )
    # Shuffled, so that the people do not see one segment after another in a fixed order.
    sheet = sheet.sort(pl.col("id").hash(1), "item")
    write_atomically(Path(out), blank_sheet(sheet["id"].to_list(), list(map(read_item, sheet["item"]))))
    return sheet.height


def _candidates(suite: Suite, rule: str, inputs: Inputs | None, size: int) -> pl.DataFrame:
    """From each batch, up to `size` rows of each segment that would reach the judge if it had no `sample`."""
    definition = plain(suite.definition)
    for written in definition["rules"]:
        written.pop("sample", None)
    scorer = Scorer(load_suite(definition, suite.folder), load_expectations(suite))
    position = [each.name for each in suite.rules].index(rule)

    drawn, found = [], dict[str, None]()
    for task in plan_tasks(input_files(suite, inputs), BATCH_BYTES):
        for batch in read_task(task, BATCH_BYTES, header_names(suite)):
            records = to_records(batch, scorer.suite)
            found |= dict.fromkeys(records.found)
            failures: list[pl.DataFrame] = []
            scored = scorer.score(records, failures.append)
            waiting = failures[position].filter(waits_for(position))
            rows = scored.verdicts.select("id", segment=_segment(scorer, scored))
            rows = rows[waiting["row"]].with_columns(item=waiting["found"])
            drawn.append(_in_turns(rows).filter(pl.col("turn") < size).drop("turn"))
    scorer.names.refuse_unknown(scorer.names.required_paths(found), found)
    return pl.concat(drawn)


def _segment(scorer: Scorer, scored: Scored) -> pl.Expr:
    """One text for each combination of the segments' values."""
    texts = [pl.lit("")]
    for name in scorer.suite.segments:
        column = scored.kept.get(scorer.names.resolve(name), scored.verdicts.get_column(name, default=None))
        if column is not None:
            texts.append(pl.lit(Values.of(column).text).fill_null(""))
    return pl.concat_str(texts, separator="\x00")


def _in_turns(rows: pl.DataFrame) -> pl.DataFrame:
    """Each segment gives one reply a turn, and no text is drawn twice."""
    rows = rows.sort(pl.col("id").hash(0), "item").unique("item", keep="first", maintain_order=True)
    return rows.with_columns(turn=pl.int_range(pl.len()).over("segment")).sort("turn", maintain_order=True)


def judge_calibrate(suite: SuiteSource, rule: str, *, progress: Progress | None = None) -> Calibration:
    """Ask the judge about every labelled reply, and write the calibration, accepted or not."""
    suite = load_suite(suite)
    rule, check = _judge_rule(suite, rule)
    sheet = read_sheet(check)
    if sheet.left_out:
        log.warning(f"Nobody has filled in {' or '.join(sheet.left_out)}, which is left out.")
    questions = [Question(row.id, row.item) for row in sheet.rows]
    # Answers are kept only until the calibration is whole, so that each one measures the model as it is now.
    answers = cache_folder(suite.folder) / f"calibrating-{rule}.sqlite"
    with closing(CachedJudge(check, answers)) as judge:
        answered = (each for each in questions if (known := judge.cached(each.item)) and not known.refused)
        judge.ask(questions, next(answered, None), progress)
        said = [judge.said(each.item) for each in questions]
    warn_of_refusals(rule, [(row.id, each) for row, each in zip(sheet.rows, said, strict=True)])
    verdicts = [None if each.refused else read_verdict(each.words) for each in said]
    calibration = measure(check, sheet, verdicts, [without_reasoning(each.words) or each.words for each in said])
    write_atomically(check.calibration, msgspec.json.format(msgspec.json.encode(calibration)) + b"\n")
    answers.unlink()
    return calibration
