"""The search in a run's rows. It looks in a sample of failures and of passes, and then counts in all rows."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from evalbatch.analysis.database.tables import CASE, KEY, READABLE, is_blocked, keyed_results
from evalbatch.analysis.explain.conditions import Coding, Condition
from evalbatch.analysis.explain.evidence import Weighing
from evalbatch.analysis.explain.features import Feature, features_of
from evalbatch.analysis.explain.findings import Place, Side
from evalbatch.analysis.explain.search import CodedRows, Lead, Search
from evalbatch.analysis.explain.suspects import LIKE_A_VERDICT
from evalbatch.analysis.statistics.rates import ratio
from evalbatch.scoring.names import HAS_REPLY
from evalbatch.text.masking import Masker
from evalbatch.values.duck import quote_name

_SAMPLED_FAILURES, _SAMPLED_PASSES = 5_000, 12_000  # of one rule
_SAMPLED_FAILURES_IN_ALL = 30_000
_ROWS_TO_LOOK_AT = 1000
_LEADS_A_RULE = 5
# Spread evenly between 0 and 1, and the same for a row each time.
_LOT = f"(hash({KEY}) / {2.0**64})"
_DAY = 86_400
_DISAGREEMENT = 0.02


class _Shares(NamedTuple):
    """Of a rule's failing rows, and of its passing ones, that are in the sample."""

    failing: float
    passing: float


class RowSearch:
    def __init__(
        self, new: Side, base: Side | None, rules: list[str | None], with_blocked: bool, masker: Masker
    ) -> None:
        """Whole rows, if they are among the `rules`, come last."""
        self.new, self.base, self.rules, self.with_blocked, self.masker = new, base, rules, with_blocked, masker
        self.database = new.database
        self.sides = {"new": new} | ({"base": base} if base else {})
        self.shares = [self._shares(rule) for rule in rules]
        self.searched: list[str] = []

    def places(self, columns: list[str], segments: Sequence[str], most: int, as_values: bool = False) -> list[Place]:
        """The best first. `segments` are columns whose values are tried whatever they look like."""
        if not (self.rules and columns):
            return []
        for name, side in self.sides.items():
            self._draw_sample(name, side, columns)
        features = [Feature(column) for column in columns if column in segments]
        features = list(dict.fromkeys(features + ([] if as_values else self._features(columns))))
        if not features:
            return []
        samples = [self._read_sample(name, side, features) for name, side in self.sides.items()]
        codings = {f"value_{at}": Coding(each, samples[0][f"value_{at}"]) for at, each in enumerate(features)}
        self.searched = list(dict.fromkeys(feature.dotted for feature in features))
        codings = {
            name: coding
            for name, coding in codings.items()
            if coding.tells_rows_apart
            and not _is_within_a_day(coding, samples[0][name])
            and not _is_a_verdict(coding, samples[0][name], samples[0])
        }
        if not codings:
            return []
        rows = CodedRows(list(codings.values()), pl.concat(sample.select(*codings) for sample in samples).get_columns())
        ranked = sorted(self._leads(rows, samples, most), key=lambda each: -each[0])[:most]
        return self._counted([(rule, [rows.condition(n) for n in sorted(lead.numbers)]) for _, rule, lead in ranked])

    def _leads(self, rows: CodedRows, samples: list[pl.DataFrame], most: int) -> list[tuple[float, str | None, Lead]]:
        """Each with the evidence that it would have in all rows, and no more than its rule's earlier leads have."""
        found: list[tuple[float, str | None, Lead]] = []
        for place, (rule, shares) in enumerate(zip(self.rules, self.shares, strict=True)):
            allowed = [
                at
                for at, coding in enumerate(rows.codings)
                if not self.new.suspects.is_checked_by(rule, coding.feature.dotted)
            ]
            weighing = Weighing(
                len(self.rules), bool(self.base and self.base.has(rule)), shares.failing / shares.passing
            )
            search = Search(self.database, rows, self._counts(samples, place), allowed, weighing)
            if rule is None:  # whole rows add only what no rule has shown
                for _, _, lead in found:
                    search.set_aside(lead)
            leads = list(itertools.islice(search.leads(), min(most, _LEADS_A_RULE)))
            weights = itertools.accumulate((lead.evidence / shares.failing for lead in leads), min)
            found += [(weight, rule, lead) for weight, lead in zip(weights, leads, strict=True)]
        return found

    def _shares(self, rule: str | None) -> _Shares:
        """Both runs get the same, so that their samples can be compared."""
        tallies = [side.tally(rule) for side in self.sides.values() if side.has(rule)]
        failed = max(tally["failed"] - (0 if self.with_blocked else tally["blocked"]) for tally in tallies)
        passed = max(tally["passed"] for tally in tallies)
        wanted = min(_SAMPLED_FAILURES, _SAMPLED_FAILURES_IN_ALL / len(self.rules))
        return _Shares(min(1, wanted / max(failed, 1)), min(1, _SAMPLED_PASSES / max(passed, 1)))

    def _own_verdict(self, side: Side, rule: str | None) -> str:
        """Null where the failure is another rule's."""
        verdict = side.verdict(rule)
        if rule is None or self.with_blocked or not side.has(rule):
            return verdict
        position = [each.name for each in side.manifest.rules].index(str(side.own_name(rule)))
        has_reply = "true" if side.answers_for_no_reply(rule) else HAS_REPLY
        return f"if({has_reply} and not {is_blocked(position)}, {verdict}, null)"

    def _draw_sample(self, name: str, side: Side, columns: list[str]) -> None:
        """A rule's `$verdict_N` is null in the rows that were drawn only for other rules."""
        verdicts = []
        for rule, shares in zip(self.rules, self.shares, strict=True):
            verdict = self._own_verdict(side, rule)
            verdicts.append(f"if({_LOT} < if({verdict}, {shares.passing}, {shares.failing}), {verdict}, null)")
        selected = [quote_name(column) for column in columns if column in side.features.types]
        selected += [f'{verdict} as "$verdict_{place}"' for place, verdict in enumerate(verdicts)]
        case = f"hash({CASE})" if side.manifest.cases_repeat else "0"
        self.database.execute(f"""
            create or replace temp table {name}_sample as
            select {KEY}, {case} as "$case", {", ".join(selected)} from {side.features.results}
            where outcome not in ('unreadable', 'missing') and coalesce({", ".join(verdicts)}) is not null""")

    def _features(self, columns: list[str]) -> list[Feature]:
        texts = [f"{self.new.features.whole(column)[0]}::varchar" for column in columns]
        verdicts = " and ".join(f'"$verdict_{place}" is not false' for place in range(len(self.rules)))
        # Failing rows are looked at too, since a key may appear only in them.
        self.database.execute(f"""
            create or replace temp table looked_at as select {KEY} from new_sample
            qualify row_number() over (partition by {verdicts} order by hash({KEY}, 1)) <= {_ROWS_TO_LOOK_AT // 2}""")
        replies, *looks = self.database.fetch(f"""
            select replies."$reply", {", ".join(f'{text} as "${place}"' for place, text in enumerate(texts))}
            from new_sample join (
                select {KEY}, reply as "$reply" from {keyed_results(self.new.run)} semi join looked_at using ({KEY})
            ) replies using ({KEY}) order by {KEY}""").get_columns()
        features = (
            feature
            for column, look in zip(columns, looks, strict=True)
            for feature in features_of(column, look.to_list(), replies.cast(pl.String))
        )
        return [
            feature
            for feature in features
            if not self.new.suspects.follows_from_reply(feature.dotted)
            # A name that is personal data could not be written in `where`.
            and all(self.masker.name(name) == name for name in (*feature.path, feature.item))
        ]

    def _read_sample(self, name: str, side: Side, features: list[Feature]) -> pl.DataFrame:
        values = []
        for place, feature in enumerate(features):
            sql = side.features.of(feature) if feature.is_ordered else side.features.as_text(feature)
            sql = f"epoch({sql})" if feature.kind == "time" else f"({sql})::double" if feature.is_ordered else sql
            values.append(f"{sql} as value_{place}")
        return self.database.fetch(
            f"""select "$case", columns('^\\$verdict_'), {", ".join(values)} from {name}_sample order by {KEY}"""
        )

    def _counts(self, samples: list[pl.DataFrame], place: int) -> pl.DataFrame:
        """What each row of the samples adds to the counts of one rule."""
        verdict, tables = pl.col(f"$verdict_{place}"), []
        for (name, side), sample in zip(self.sides.items(), samples, strict=True):
            repeats = verdict.count().over("$case").cast(pl.Float64) - 1
            agreement = side.agreement_of_repeats(self.rules[place])
            weight = 1 / (1 + agreement * repeats.clip(lower_bound=0)) if agreement else pl.lit(1.0)
            prefix = "" if name == "new" else "base_"
            tables.append(sample.select(**{f"{prefix}failed": ~verdict * weight, f"{prefix}passed": verdict * weight}))
        return pl.concat(tables, how="diagonal").fill_null(0.0)

    def _counted(self, leads: list[tuple[str | None, list[Condition]]]) -> list[Place]:
        counts = self._count(self.new, leads)
        before = self._count(self.base, leads) if self.base else [[0, 0]] * len(leads)
        return [
            Place(*lead, rows, failed, ratio(base[1], base[0]), unreadable > 0, not_applicable > 0)
            for lead, (rows, failed, unreadable, not_applicable), base in zip(leads, counts, before, strict=True)
        ]

    def _count(self, side: Side, leads: list[tuple[str | None, list[Condition]]]) -> list[list[int]]:
        """Of all rows that meet each lead's conditions: those counted, failed, unreadable and not applicable."""
        if not leads:
            return []
        meets, counts = [], []
        for place, (rule, conditions) in enumerate(leads):
            where = " and ".join(condition.sql(side.features, Masker(on=False)) for condition in conditions)
            meets.append(f'{where} as "$meets_{place}"')
            verdict = side.verdict(rule)
            kinds = [f"{READABLE} and {verdict} is not null", f"{READABLE} and not {verdict}"]
            kinds += [f"not {READABLE}", f"{verdict} is null"]
            counts.append("[" + ", ".join(f'count("$meets_{place}" and {kind} or null)' for kind in kinds) + "]")
        query = f"select [{', '.join(counts)}] from (select *, {', '.join(meets)} from {side.features.results})"
        found: list[list[int]] = self.database.fetch(query).item().to_list()
        return found


def _is_a_verdict(coding: Coding, values: pl.Series, sample: pl.DataFrame) -> bool:
    """Whether it is named like one, and tells some rule's failures from its passes."""
    if not LIKE_A_VERDICT.search(coding.feature.dotted):
        return False
    verdicts = sample.select(r"^\$verdict_.*$")
    for verdict in verdicts:
        by_code = pl.DataFrame({"code": coding.codes(values), "passed": verdict}).group_by("code")
        mistakes = by_code.agg(mistakes=pl.min_horizontal(pl.sum("passed"), (~pl.col("passed")).sum()))["mistakes"]
        if int(mistakes.sum()) < _DISAGREEMENT * int((~verdict).sum()):
            return True
    return False


def _is_within_a_day(coding: Coding, values: pl.Series) -> bool:
    """There the hour of the day says all that the time does, and can be compared with a baseline's."""
    if coding.feature.kind != "time":
        return False
    times = values.drop_nulls().sort()
    strays = len(times) // 50  # at each end, such as late records of the day before
    return times.is_empty() or bool(times[-1 - strays] - times[strays] <= _DAY)
