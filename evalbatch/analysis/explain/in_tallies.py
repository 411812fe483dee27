"""The search among single values of the segments. It reads the tallies and no row, so every run can afford it."""

import polars as pl

from evalbatch.analysis.explain.conditions import FEWEST_FAILURES, Condition
from evalbatch.analysis.explain.evidence import Weighing
from evalbatch.analysis.explain.features import Feature
from evalbatch.analysis.explain.findings import Place, Side
from evalbatch.values.duck import quote_text

_MOST = 2000
_TRIES = dict.fromkeys(("name", "segment", "rule"), pl.String)


def places_in_tallies(
    new: Side, base: Side | None, rules: list[str | None], segments: dict[str, str], with_blocked: bool
) -> list[Place]:
    """The best first. With no rows to look at, it cannot tell which of them say the same."""
    tries = [
        (rule, segment)
        for rule in rules
        for segment, column in segments.items()
        if not new.suspects.follows_from_reply(column) and not new.suspects.is_checked_by(rule, column)
    ]
    if not tries:
        return []
    key = ["name", "segment"]
    tried = pl.DataFrame([((rule or "").lower(), segment, rule) for rule, segment in tries], _TRIES, orient="row")
    values = _counts(new, rules, with_blocked, f"failed >= {FEWEST_FAILURES}")
    whole = values.filter(pl.col("segment").is_null()).select("name", whole_failed="failed", whole_passed="passed")
    values = values.join(tried, on=key).join(whole, on="name")
    if base:
        before = _counts(base, rules, with_blocked, "true")
        whole = before.filter(pl.col("segment").is_null())
        whole = whole.select("name", whole_base_failed="failed", whole_base_passed="passed")
        before = before.select(
            *key, "value", base_failed="failed", base_passed="passed", base_rate=pl.col("all_failed") / pl.col("rows")
        )
        values = values.join(before, on=[*key, "value"], how="left", nulls_equal=True).join(
            whole, on="name", how="left"
        )
        values = values.with_columns(
            pl.col("^.*base_(failed|passed)$").fill_null(0), pl.col("base_rate").fill_nan(None)
        )

    weighing = Weighing(len(rules), has_baseline=bool(base))
    evidence = weighing.evidence("whole_") * pl.col("worth")
    share = (pl.col("failed") + pl.col("passed")) / (pl.col("whole_failed") + pl.col("whole_passed"))
    standing_out = values.with_columns(evidence=evidence.round(6)).filter(
        pl.col("evidence") > weighing.bar(len(segments)) - share.log()
    )
    return [
        Place(
            row["rule"],
            [Condition(Feature(segments[row["segment"]]), row["value"])],
            row["rows"],
            row["all_failed"],
            row.get("base_rate"),
            has_unreadable=row["value"] is None and "unreadable" in new.manifest.outcomes,
            has_not_applicable=row["not_applicable"] > 0,
        )
        for row in standing_out.sort(-pl.col("evidence"), "name", "segment", "value").head(_MOST).iter_rows(named=True)
    ]


def _counts(side: Side, rules: list[str | None], with_blocked: bool, wanted: str) -> pl.DataFrame:
    """`failed` is the rule's own failures. An unreadable row is in no value, so it is taken out of all rows too."""
    own_no_reply = [quote_text(rule.lower()) for rule in rules if rule and side.answers_for_no_reply(rule)]
    unreadable = f"if(segment is null, {side.manifest.outcomes.get('unreadable', 0)}, 0)"
    has_no_reply = "true" if with_blocked else f"name in ({', '.join([quote_text(''), *own_no_reply])})"
    return side.database.fetch(f"""
        select lower(coalesce(rule, '')) as name, segment, value, rows, not_applicable, failed as all_failed,
            effective_rows / rows as worth, passed::double as passed,
            (wrong + if({with_blocked}, blocked, 0) + if({has_no_reply}, no_reply - {unreadable}, 0))::double as failed
        from {side.tallies} where {wanted}""")
