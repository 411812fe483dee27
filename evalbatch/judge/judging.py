"""The judge rules of a run. They follow the code checks, on the rows that scoring marked as waiting."""

import logging
from contextlib import ExitStack, closing
from functools import lru_cache

import polars as pl

from evalbatch.arguments import Progress
from evalbatch.checks.judge import AWAITS_JUDGE, Judge
from evalbatch.errors import SuiteError
from evalbatch.judge.asking import CachedJudge, Question, Said
from evalbatch.judge.calibration import answered_in_calibration, require_calibration
from evalbatch.judge.prompt import read_item
from evalbatch.judge.verdict import read_verdict, without_reasoning
from evalbatch.scoring.names import BLOCKED_FROM, ROW_KEY, verdict_column
from evalbatch.scoring.verdicts import block, totals
from evalbatch.store.files import cache_folder
from evalbatch.store.manifest import JudgeInfo
from evalbatch.store.parts import Part, scan, write_parquet
from evalbatch.suite import Suite
from evalbatch.values.series import patched
from evalbatch.words import first_few, plural

log = logging.getLogger("evalbatch")

_LONGEST_REASON = 2000
_NAMED_ROWS = 10


def waits_for(position: int) -> pl.Expr:
    """Which of a batch's failures only wait for the judge of the rule at that position."""
    return (pl.col("position") == position) & (pl.col("cause") == AWAITS_JUDGE)


class Judging:
    """Making one refuses a judge that is not calibrated."""

    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self.checks = {rule.name: rule.check for rule in suite.rules if isinstance(rule.check, Judge)}
        self.positions = {rule.name: position for position, rule in enumerate(suite.rules)}
        self.calibrations = {name: require_calibration(name, check) for name, check in self.checks.items()}

    def ask(self, parts: list[Part], progress: Progress | None) -> dict[str, JudgeInfo]:
        self._warn_of_self_judging(parts)
        cache = cache_folder(self.suite.folder) / "judge.sqlite"
        with ExitStack() as stack:
            judges = {
                name: stack.enter_context(closing(CachedJudge(check, cache))) for name, check in self.checks.items()
            }
            # No rule may begin if another would pass its limit of calls.
            for name, judge in judges.items():
                _unanswered(parts, name, self.positions[name], judge)
            return {name: self._judge(parts, name, judge, progress) for name, judge in judges.items()}

    def _judge(self, parts: list[Part], name: str, judge: CachedJudge, progress: Progress | None) -> JudgeInfo:
        calibration = self.calibrations[name]
        # Found again, since an earlier judge rule may have blocked some rows.
        questions = _unanswered(parts, name, self.positions[name], judge)
        judge.ask(questions, answered_in_calibration(judge.check, calibration), progress)
        judged, refused = 0, []
        for part in parts:
            answers = self._record(part, name, judge)
            judged += len(answers)
            refused += [(row_id, said) for row_id, said in answers if said.refused]
        warn_of_refusals(name, refused)
        return JudgeInfo(
            model=calibration.model,
            agreement=calibration.agreement,
            items=calibration.items,
            calls=judge.usage.calls,
            cached=judged - len(questions),
            input_tokens=judge.usage.input_tokens,
            output_tokens=judge.usage.output_tokens,
        )

    def _record(self, part: Part, name: str, judge: CachedJudge) -> list[tuple[str, Said]]:
        """Put the judge's answers in the place of the failures that wait for them, and give each with its row's id."""
        position, results = self.positions[name], part.read()
        failures = scan([part.failures_path]).collect()
        waiting, others = failures.filter(waits_for(position)), failures.filter(~waits_for(position))
        answers = [judge.said(read_item(item)) for item in waiting["found"]]
        answered = waiting.with_columns(
            pl.DataFrame(map(_as_failure, answers), {"reason": pl.String, "cause": pl.String}, orient="row"),
            found=pl.lit(None, pl.String),
        )
        column, rows = verdict_column(name), results[ROW_KEY].search_sorted(waiting[ROW_KEY])
        verdicts = patched(results[column], rows, answered["cause"].is_null()).alias(column)
        results = results.with_columns(verdicts).with_columns(totals(self.suite))
        if self.suite.rules[position].blocking:
            failed = (~verdicts).arg_true()
            results = results.with_columns(block(results[BLOCKED_FROM], failed, position))
            is_blocked = pl.col(ROW_KEY).is_in(results[ROW_KEY].gather(failed).implode())
            others = others.filter(~(is_blocked & (pl.col("cause") == AWAITS_JUDGE)))
        part.rewrite(results)
        write_parquet(pl.concat([others, answered.drop_nulls("cause")]), part.failures_path)
        return list(zip(results["id"].gather(rows), answers, strict=True))

    def _warn_of_self_judging(self, parts: list[Part]) -> None:
        authors = set()
        if parts[0].schema.get("model") == pl.String:
            authors = set(scan([part.path for part in parts]).select(pl.col("model").unique()).collect().to_series())
        if self.suite.generate and self.suite.generate.model:
            authors.add(self.suite.generate.model.name)
        for name, check in self.checks.items():
            # Logs name a model with its date: gpt-4o-2024-08-06.
            if any(
                author == check.model.name or str(author).startswith(f"{check.model.name}-20") for author in authors
            ):
                log.warning(
                    f"The rule '{name}' has {check.model.name} judge itself, and models favour their own replies."
                )


def warn_of_refusals(rule: str, answers: list[tuple[str, Said]]) -> None:
    """Each answer comes with the id of its row."""
    if refused := [(row_id, said) for row_id, said in answers if said.refused]:
        ids = first_few([row_id for row_id, _ in refused], _NAMED_ROWS)
        log.warning(
            f"The judge of '{rule}' refused {plural(len(refused), 'row')}, counted as failed: {ids}."
            f" The first got {refused[0][1].words}"
        )


@lru_cache(maxsize=4096)  # a million rows may share a few answers
def _as_failure(said: Said) -> tuple[str | None, str | None]:
    """The reason and the cause, which are None where the judge said yes."""
    if said.refused:
        return f"the request was refused: {said.words}", "the request to the judge was refused"
    verdict = read_verdict(said.words)
    words = (without_reasoning(said.words) or said.words).strip()[:_LONGEST_REASON]
    if verdict is None:
        return f"unclear answer: {words}", "the judge's answer is unclear"
    return (None, None) if verdict else (words, "the judge answered no")


def _waiting(part: Part, position: int) -> pl.LazyFrame:
    """The `id` of each row that waits, and the item as it was `found`."""
    failures = scan([part.failures_path]).filter(waits_for(position)).select(ROW_KEY, "found")
    ids = scan([part.path]).select(ROW_KEY, "id")
    return failures.join(ids, on=ROW_KEY, maintain_order="left").select("id", "found")


def _unanswered(parts: list[Part], rule: str, position: int, judge: CachedJudge) -> list[Question]:
    """One question for each request that is not in the cache. Raises if they are more than `max_calls`."""
    waiting = [_waiting(part, position) for part in parts]
    needed: dict[str, Question] = {}
    for row_id, found in (row for each in waiting for row in each.collect().iter_rows()):
        item = read_item(found)
        if judge.cached(item) is None:
            needed.setdefault(judge.request_hash(item), Question(row_id, item))
        if len(needed) > judge.check.max_calls:
            rows = pl.concat(waiting).select(pl.len()).collect().item()
            raise SuiteError(
                f"The rule '{rule}' has {rows:,} rows to judge, which needs more than its max_calls of"
                f" {judge.check.max_calls:,}. Nothing was sent. Lower `sample`, or raise `max_calls`."
            )
    return list(needed.values())
