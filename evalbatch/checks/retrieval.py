"""`retrieval`: a ranked list of ids against those that are relevant, by trec_eval's measures."""

from typing import Any, Literal, Self

import polars as pl
from pydantic import model_validator

from evalbatch.checks.base.check import ReadAs, Rows
from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.quoting import described, quoted
from evalbatch.checks.base.result import Result
from evalbatch.checks.base.value_check import ValueCheck
from evalbatch.options import Column, RowCount, RowNumber, RowValue, problem_at
from evalbatch.values import duck
from evalbatch.values.column import KIND, Kind, Values
from evalbatch.values.decode import elements
from evalbatch.values.series import marked, masked, number_in_run

_ROW, _ID, _GRADE, _RANK, _K = (pl.col(name) for name in ("row", "id", "grade", "rank", "k"))
_RELEVANT = "a list of ids, or an object of ids and grades"


class Retrieval(ValueCheck):
    """The metric, over the first `k` ids, reaches `min`."""

    name = "retrieval"
    reading = ReadAs.VALUE
    accepts = None

    relevant: RowValue
    metric: Literal["recall", "precision", "hit", "mrr", "ndcg"] = "recall"
    k: RowCount | None = None
    min: RowNumber = 1

    @model_validator(mode="after")
    def _options_make_sense(self) -> Self:
        if self.k == 0:
            raise problem_at(("k",), "must be at least 1")
        if not isinstance(self.min, Column) and not 0 <= self.min <= 1:
            raise problem_at(("min",), "is a score from 0 to 1")
        if not isinstance(self.relevant, Column):
            grades, unusable = _grades(Values.from_python([self.relevant]))
            if unusable.any() or grades.is_empty():
                raise problem_at(("relevant",), f"expected {{column: NAME}}, {_RELEVANT}, with something relevant")
        return self

    def gives_score(self) -> bool:
        return True

    def _relevant(self, rows: Rows) -> tuple[pl.DataFrame, pl.Series]:
        if not isinstance(self.relevant, Column):
            return _grades(Values.repeated(self.relevant, rows.height))
        name = self.relevant.name
        return rows.shared(("relevant", name), lambda: _grades(rows.column(name)))

    def applies(self, rows: Rows) -> pl.Series:
        grades, unusable = self._relevant(rows)
        return unusable | marked(grades["row"].unique().sort(), rows.height)

    def examine(self, inputs: CheckInput) -> Result:
        grades, unusable = self._relevant(inputs.rows)
        lists = _with_lists_read(Values(inputs.frame["kind"], inputs.frame["text"]))
        places, ids = _ids(lists)
        inputs = inputs.with_columns(
            at=pl.int_range(pl.len(), dtype=pl.UInt32),
            kind=lists.kind,
            k=self.option("k").cast(pl.Float64),
            has_ids=~marked(places.filter(ids.is_null()).unique().sort(), len(lists)),
            usable=~unusable.gather(inputs.frame["row"]),
        )
        measures = self._measures(
            inputs.frame.select("at", "row", "k"), pl.DataFrame({"at": places, "id": ids}), grades
        )
        inputs = inputs.with_columns(**measures.to_dict())

        no_value = "has no usable expected value: "
        needs: list[Any] = [
            (KIND == Kind.ARRAY, "is {}, expected a list of ids", described()),
            (pl.col("has_ids"), "has an item that is no id, expected a list of texts or numbers"),
            (pl.col("usable"), f"{no_value}`relevant` should be {_RELEVANT}"),
            (pl.col("wanted") > 0, f"{no_value}nothing is relevant"),
            (((_K >= 1) & (_K % 1 == 0)).fill_null(True), f"{no_value}`k` should be a whole number from 1"),
            (self.option("min").is_between(0, 1) | _ROW.is_null(), f"{no_value}`min` should be from 0 to 1"),
        ]
        unscored = [inputs.require(*need, unevaluable=True) for need in needs]
        score = pl.when(pl.all_horizontal(need[0] for need in needs)).then("score").otherwise(0.0)
        low = inputs.require(
            pl.col("score") >= self.option("min"),
            f"has {self.metric}{{}} {{}}, expected at least {{}}: it finds {{}} of {{}} relevant ids{{}}",
            pl.format("@{}", _K.cast(pl.Int64, strict=False)).fill_null(""),
            ((pl.col("score") * 100 + 1e-9).floor() * 0.01).round(2),
            *(self.spelled("min"), pl.col("hits"), pl.col("wanted")),
            pl.format(", and misses {}", quoted(pl.col("missed"))).fill_null(""),
            cause=pl.lit(f"{inputs.target.label} has too low a {self.metric}"),
        )
        return inputs.with_scores(Result.first_of(*unscored, low), score)

    def _measures(self, lists: pl.DataFrame, ids: pl.DataFrame, grades: pl.DataFrame) -> pl.DataFrame:
        """For each list: its `score`, its `hits` among the `wanted`, and the best id that it `missed`."""
        ranked = _ranked(ids.unique(maintain_order=True)).join(lists, on="at").filter((_RANK <= _K).fill_null(True))
        sizes = ranked.group_by("at").agg(size=pl.len())
        ideal = _ranked(lists.join(grades, on="row").sort("at", "grade", "id", descending=[False, True, False]))
        both = ideal.rename({"rank": "best"}).join(
            ranked.select("at", "id", "rank"), on=["at", "id"], how="left", maintain_order="left"
        )
        best = pl.col("best")
        both = both.with_columns(
            gain=_GRADE / (_RANK + 1).log(2),
            best_gain=pl.when((best <= _K).fill_null(True)).then(_GRADE / (best + 1).log(2)),
            missed=pl.when(_RANK.is_null()).then(_ID),
        )
        totals = both.group_by("at").agg(
            pl.col("gain", "best_gain").sum(),
            pl.col("missed").first(ignore_nulls=True),
            hits=_RANK.count(),
            wanted=pl.len(),
            first=_RANK.min(),
        )
        hits = pl.col("hits")
        score = {
            "recall": hits / pl.col("wanted"),
            "precision": hits / _K.fill_null(pl.col("size")),
            "hit": (hits > 0).cast(pl.Float64),
            "mrr": 1 / pl.col("first"),
            "ndcg": (pl.col("gain") / pl.col("best_gain")).round(12),  # so that the best order scores just 1
        }[self.metric]
        each = lists.join(totals, on="at", how="left", maintain_order="left")
        each = each.join(sizes, on="at", how="left", maintain_order="left")
        return each.select("hits", "wanted", "missed", score=score.fill_nan(0).fill_null(0))


def _ranked(frame: pl.DataFrame) -> pl.DataFrame:
    """With each row's `rank`, from 1, among its neighbours that have the same `at`."""
    return frame.with_columns(rank=number_in_run(pl.col("at")))


def _with_lists_read(values: Values) -> Values:
    """A list is often logged as its JSON text."""
    rows = (values.is_kind(Kind.STRING, Kind.CELL) & values.text.str.contains(r"^\s*[\[{]")).arg_true()
    return values.patched(rows, Values.all_of(Kind.CELL, values.text.gather(rows)).cells_typed)


def _as_ids(values: Values) -> pl.Series:
    return masked(values.as_key(), values.is_kind(Kind.STRING, Kind.CELL, Kind.NUMBER))


def _ids(lists: Values) -> tuple[pl.Series, pl.Series]:
    """Each item's row, and its id, which is null for an item that is none."""
    rows, items = elements(lists)
    return rows, _as_ids(items)


def _grades(given: Values) -> tuple[pl.DataFrame, pl.Series]:
    """The `row`, `id` and `grade` of all that is relevant; and by row, whether its value is of no use."""
    given = _with_lists_read(given)
    rows, ids = _ids(given)
    listed = pl.DataFrame({"row": rows, "id": ids})
    # Text such as ['a', 'b'] was meant as a list, and is no id.
    single = _as_ids(given).to_frame("id").with_row_index("row").filter(_ID.str.contains(r"^\s*[^\s\[{]"))
    objects = given.text.to_frame("text").with_row_index("row").filter(given.is_kind(Kind.OBJECT))
    members = duck.select(objects, """"row", json_keys(text) as id, json_extract(text, '$.*') as grade""")
    # A Parquet struct has every id on every row, as null where the row does not grade it.
    graded = members.explode("id", "grade").filter(_GRADE != "null").with_columns(_GRADE.cast(pl.Float64, strict=False))
    grades = pl.concat([pl.concat([listed, single]).with_columns(grade=1.0), graded])

    broken = grades.filter(_ID.is_null() | ~_GRADE.is_finite().fill_null(False))["row"].unique().sort()
    readable = given.is_kind(Kind.ARRAY, Kind.OBJECT) | marked(single["row"], len(given))
    return grades.filter(_GRADE > 0).unique(["row", "id"]), ~readable | marked(broken, len(given))
