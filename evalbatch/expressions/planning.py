"""Turns a parse tree into formulas. Each operation's place in the tree says which type its operands are read as."""

import operator
import re
from collections.abc import Callable
from functools import partial, reduce

import polars as pl
from sqlglot import exp

from evalbatch.expressions import formulas, operands, syntax
from evalbatch.expressions.complaints import plain_complaint
from evalbatch.expressions.formulas import Formula, Outcome, applying, combining
from evalbatch.expressions.row_expression import ENGINE_ERRORS, RowExpression
from evalbatch.values import guard
from evalbatch.values.column import Kind, Values
from evalbatch.values.paths import Path
from evalbatch.values.times import parse_in_utc

Reader = Callable[[exp.Expr], Formula]

_COMPARISONS: dict[type[exp.Expr], operands.Operator] = {
    **{exp.EQ: operator.eq, exp.NEQ: operator.ne},
    **{exp.LT: operator.lt, exp.LTE: operator.le, exp.GT: operator.gt, exp.GTE: operator.ge},
}
_ON_TEXT = (exp.DPipe, exp.Like, exp.ILike, exp.RegexpLike, exp.Trim)
_TEXT_FUNCTIONS = re.compile(
    r"concat(_ws)?|(char_|character_|octet_|bit_)?length|lower|upper|initcap|[lr]trim|replace|reverse"
    r"|(starts|ends)_with|strpos|regexp_(like|matches|replace)|string_to_array"
)
_NUMBER_FUNCTIONS = re.compile(r"abs|ceil(ing)?|floor|round|trunc|sign|sqrt|cbrt|exp|ln|log\w*|pow(er)?|mod|div")
_DATE_FUNCTIONS = re.compile(r"year|quarter|month|week|day\w*|hour|minute|second|strftime|to_char|date_?(part|diff)")
_LIST_FUNCTIONS = re.compile(r"(array|list)_\w+|cardinality")
# The functions that read a time from text, and the type that each gives.
_TIME_READERS = {
    **dict.fromkeys(("strptime", "try_strptime", "timestamp", "datetime", "to_timestamp"), "timestamp"),
    **{"date": "date", "to_date": "date", "time": "time"},
}
_WRITTEN_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?")


class Planner:
    def __init__(self) -> None:
        self.columns: dict[str, None] = {}
        self.members: dict[tuple[str, Path], None] = {}  # each column that is looked inside, with the path
        self._variables: dict[str, tuple[str, Path] | None] = {}  # of lambdas, and where their items come from

    def value(self, node: exp.Expr) -> Formula:
        node = _bare(node)
        root, path = syntax.split_path(node)
        if isinstance(root, str) or path:
            return self._looked_up(node, root, path)
        if (holds := _COMPARISONS.get(type(node))) is not None:
            return self._compare(node.this, node.expression, holds)
        match node:
            case exp.And() | exp.Or():
                work = formulas.all_true if isinstance(node, exp.And) else formulas.any_true
                return combining(work, *map(self.truth, node.flatten(unnest=False)))
            case exp.Not():
                return applying(lambda truth: Outcome(~truth), self.truth(node.this))
            case exp.Is(expression=exp.Null()):
                return applying(operands.is_null, self.value(node.this))
            case exp.Is():
                return self._operation(node, self.truth)
            case exp.Between():
                low = self._compare(node.this, node.args["low"], operator.ge)
                return combining(formulas.all_true, low, self._compare(node.this, node.args["high"], operator.le))
            case exp.In() if node.expressions:
                return self._among(node)
            case exp.NullSafeEQ():
                return self._not_distinct(node.this, node.expression)
            case exp.NullSafeNEQ():
                return applying(lambda same: Outcome(~same), self._not_distinct(node.this, node.expression))
            case exp.Case():
                return self._case(node)
            case exp.Cast():
                return self._cast(node.this, node.to, may_fail=isinstance(node, exp.TryCast))
            case exp.Anonymous():
                return self._function(node, node.name.lower(), node.expressions)
            case exp.Add() | exp.Sub() if any(isinstance(_bare(side), exp.Interval) for side in node.args.values()):
                return self._operation(node, self._date)
            case exp.Sub():
                return self._operation(node, self.value, reads_times=True)
            case exp.Extract():
                return self._operation(node, self._date)
            case exp.Substring():
                return self._operation(node, self._text, self.value)
        if isinstance(node, exp.Div | exp.IntDiv | exp.Mod):
            return self._divide(node)
        if isinstance(node, exp.Add | exp.Mul | exp.Neg):
            return self._operation(node, self._term)
        return self._operation(node, self._text if isinstance(node, _ON_TEXT) else self.value)

    def truth(self, node: exp.Expr) -> Formula:
        return applying(operands.as_truth, self.value(node))

    def _text(self, node: exp.Expr) -> Formula:
        return applying(operands.as_text, self.value(node))

    def _list(self, node: exp.Expr) -> Formula:
        return applying(operands.as_list, self.value(node))

    def _term(self, node: exp.Expr) -> Formula:
        return applying(partial(operands.as_number, complaint="it does arithmetic on text"), self.value(node))

    def _date(self, node: exp.Expr) -> Formula:
        if node.is_string and parse_in_utc(pl.Series([node.name])).has_nulls():
            raise ValueError(f"has '{node.name}', which is not a date in the form 2026-03-10")
        complaint = f"{syntax.spelled(node)} is used as a date, and is not one in the form 2026-03-10"
        return applying(partial(operands.as_date, complaint=complaint), self.value(node))

    def _looked_up(self, node: exp.Expr, root: exp.Expr | str, path: Path) -> Formula:
        if isinstance(root, str) and root not in self._variables:
            self.columns[root] = None
        formula = formulas.column(root) if isinstance(root, str) else self.value(root)
        if not path:
            return formula
        if place := self._place_of(node):
            self.members[place] = None
        formula = applying(partial(operands.at_path, path=path), formula)
        if isinstance(node, exp.JSONBExtractScalar):
            # `->>` gives text, which is read as what it is compared with.
            return applying(lambda found: Outcome(Values.all_of(Kind.CELL, Values.of(found).text).pack()), formula)
        return formula

    def _place_of(self, node: exp.Expr) -> tuple[str, Path] | None:
        """The column and the path that a value comes from, if it is not computed."""
        root, path = syntax.split_path(node)
        if not isinstance(root, str):
            return None
        start = self._variables.get(root, (root, ()))
        return start and (start[0], (*start[1], *path))

    def _operation(self, node: exp.Expr, *readers: Reader, reads_times: bool = False) -> Formula:
        """Left to Polars. Its operands are read by the `readers` in turn, and the last one serves for the rest."""
        given: dict[str, Formula] = {}
        in_order = iter(readers)

        def stand_in(operand: exp.Expr) -> str | None:
            read = next(in_order, readers[-1])
            if _is_constant(operand):  # Polars needs some as they are written, such as a format
                return None
            given[name := f"${len(given)}"] = read(operand)
            return name

        expression = _polars(syntax.operation(node, stand_in), reads_times)
        return expression.formula(*(given[name] for name in expression.columns))

    def _divide(self, node: exp.Binary) -> Formula:
        """A division by zero is null, where Polars would give infinity or raise."""
        sign = {exp.Div: "/", exp.IntDiv: "//", exp.Mod: "%"}[type(node)]
        return _polars(f'"$0" {sign} nullif("$1", 0)').formula(self._term(node.this), self._term(node.expression))

    def _compare(self, left: exp.Expr, right: exp.Expr, holds: operands.Operator) -> Formula:
        sides = _bare(left), _bare(right)
        if isinstance(sides[1], exp.Any) and holds in (operator.eq, operator.ne):
            among = self.value(syntax.call("array_contains", sides[1].this.copy(), left.copy()))
            return among if holds is operator.eq else applying(lambda found: Outcome(~found), among)
        texts = [side.name for side in sides if side.is_string]
        is_ordering = holds not in (operator.eq, operator.ne)
        if any(isinstance(side, exp.Cast) and side.to.is_type(*exp.DataType.TEXT_TYPES) for side in sides):
            read = self._any_text
        elif any(map(_is_written_date, sides)) and all(map(_WRITTEN_DATE.fullmatch, texts)):
            read = self._date
        elif texts in (["true"], ["false"]) and not is_ordering:
            read = self._truth_word
        elif texts and not is_ordering:
            read = self._any_text
        elif texts and not any(re.fullmatch(guard.NUMBER, text) for text in texts):
            read = self._word
        elif any(_is_short_number(side) or isinstance(side, exp.Boolean) for side in sides):
            sign = next(kind for kind, each in _COMPARISONS.items() if each is holds)
            return self._operation(sign(this=exp.paren(left), expression=exp.paren(right)), self._comparand)
        else:
            return applying(partial(operands.compared, holds=holds), *map(self.value, sides))
        return applying(partial(_compared_alike, holds=holds), *map(read, sides))

    def _any_text(self, node: exp.Expr) -> Formula:
        return applying(operands.as_any_text, self.value(node))

    def _truth_word(self, node: exp.Expr) -> Formula:
        return applying(operands.as_truth_word, self.value(node))

    def _word(self, node: exp.Expr) -> Formula:
        return applying(operands.as_word, self.value(node))

    def _comparand(self, node: exp.Expr) -> Formula:
        complaint = "it compares text with a number, or with true or false"
        return applying(partial(operands.as_number, complaint=complaint), self.value(node))

    def _among(self, node: exp.In) -> Formula:
        choices = node.expressions
        # Beside other text, as in a list of labels, a date is text too.
        if all(each.is_string for each in choices) and not all(map(_is_written_date, choices)):
            return self._operation(node, self._any_text)
        if all(map(_is_short_number, choices)):
            return self._operation(node, self._comparand)
        return combining(formulas.any_true, *(self._compare(node.this, each, operator.eq) for each in choices))

    def _not_distinct(self, left: exp.Expr, right: exp.Expr) -> Formula:
        def same(equal: pl.Series, one: pl.Series, other: pl.Series) -> Outcome:
            return Outcome(equal.fill_null(operands.is_null(one).value & operands.is_null(other).value))

        return applying(same, self._compare(left, right, operator.eq), self.value(left), self.value(right))

    def _case(self, node: exp.Case) -> Formula:
        branches = [
            (
                self._compare(node.this, each.this, operator.eq) if node.this else self.truth(each.this),
                self.value(each.args["true"]),
            )
            for each in node.args["ifs"]
        ]
        formula = self.value(node.args.get("default") or exp.null())
        for condition, then in reversed(branches):
            formula = combining(formulas.either, condition, then, formula)
        return formula

    def _cast(self, node: exp.Expr, to: exp.DataType, may_fail: bool = False) -> Formula:
        """A cast that raises would have to be tried on each value apart, so it gives null and the nulls are counted."""
        if to.is_type(*exp.DataType.TEXT_TYPES):
            return self._any_text(node)
        cast = exp.TryCast(this=exp.column("$0", quoted=True), to=to.copy())
        if to.is_type(*exp.DataType.TEMPORAL_TYPES) and not to.is_type("time"):
            given, cast.args["to"] = self._date(node), exp.DataType.build("date" if to.is_type("date") else "timestamp")
        elif to.is_type("time"):
            given = applying(operands.as_time_of_day, self.value(node))
        elif to.is_type("boolean"):  # which Polars cannot read from text
            given = applying(operands.as_cells, self.value(node))
        else:
            given = self.value(node)
        formula = _converting(
            given, syntax.spelled(cast), f"it has a value that cannot be converted to {to.sql().lower()}"
        )
        if not may_fail:
            return formula
        return combining(
            lambda cast, before: Outcome(cast.value).with_errors([before.error]), formula, self.value(node)
        )

    def _function(self, node: exp.Anonymous, name: str, arguments: list[exp.Expr]) -> Formula:
        match name, arguments:
            case "if", [condition, then, otherwise]:
                return combining(formulas.either, self.truth(condition), self.value(then), self.value(otherwise))
            case (("coalesce" | "ifnull"), [_, *_]):
                return reduce(partial(combining, _first_value), map(self.value, arguments))
            case "nullif", [value, unwanted]:
                same = self._compare(value, unwanted, operator.eq)
                return combining(formulas.either, same, self.value(exp.null()), self.value(value))
            case (("greatest" | "least"), [_, *_]):
                further = partial(_further, holds=operator.ge if name == "greatest" else operator.le)
                return reduce(partial(applying, further), map(self.value, arguments))
            case _, [value] if name in _TIME_READERS and not name.endswith("strptime"):
                # Polars would guess a format from the other rows.
                return self._cast(value, exp.DataType.build(_TIME_READERS[name]))
            case _, [value, form] if name in _TIME_READERS and form.is_string:
                sql = f"""cast(try_strptime("$0", {syntax.spelled(form)}) as {_TIME_READERS[name]})"""
                why = f"{syntax.spelled(value)} is not a time in the form {syntax.spelled(form)}"
                return _converting(self._text(value), sql, None if name == "try_strptime" else why)
            case _, [lists, exp.Lambda() as function] if name.endswith(("filter", "transform", "apply")):
                return self._over_items(lists, function, keeps_items=name.endswith("filter"))
            case _, [_, _] if name.endswith(("filter", "transform", "apply")):
                raise ValueError("is not a Polars SQL expression: a lambda is written as `lambda x: x > 1`")
        if _LIST_FUNCTIONS.fullmatch(name):
            return self._operation(node, self._list, self.value)
        if _DATE_FUNCTIONS.fullmatch(name):
            return self._operation(node, self._date)
        if _NUMBER_FUNCTIONS.fullmatch(name):
            return self._operation(node, self._term)
        if name in ("left", "right", "substr", "split_part", "lpad", "rpad", "repeat", "regexp_extract"):
            return self._operation(node, self._text, self.value)
        return self._operation(node, self._text if _TEXT_FUNCTIONS.fullmatch(name) else self.value)

    def _over_items(self, lists: exp.Expr, function: exp.Lambda, keeps_items: bool) -> Formula:
        given, place, outer = self._list(lists), self._place_of(lists), self._variables
        variable = function.expressions[0].name
        self._variables = outer | {variable: place and (place[0], (*place[1], ...))}
        body = self.truth(function.this) if keeps_items else self.value(function.this)
        self._variables = outer
        return formulas.over_items(given, variable, body, keeps_items)


def _bare(node: exp.Expr) -> exp.Expr:
    return _bare(node.this) if isinstance(node, exp.Paren) else node


def _is_constant(node: exp.Expr) -> bool:
    """Whether Polars can take it as it is written: it has no column, and no date that we must read."""
    call = node.parent.name.lower() if isinstance(node.parent, exp.Anonymous) else ""
    if _DATE_FUNCTIONS.fullmatch(call) and _is_written_date(node):
        return False
    return not (node.find(exp.Identifier) or any(map(_is_written_date, node.find_all(exp.Cast))))


def _is_short_number(node: exp.Expr) -> bool:
    """A long id would lose its last digits in a double."""
    return node.is_number and not (node.is_int and abs(node.to_py()) >= 2**63)


def _is_written_date(node: exp.Expr) -> bool:
    node = _bare(node)
    if isinstance(node, exp.Add | exp.Sub) and isinstance(node.expression, exp.Interval):
        return _is_written_date(node.this)
    if isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.TEMPORAL_TYPES):
        return _is_written_date(node.this)
    return node.is_string and _WRITTEN_DATE.fullmatch(node.name) is not None


def _polars(sql: str, reads_times: bool = False) -> RowExpression:
    try:
        return RowExpression(pl.sql_expr(sql), reads_times=reads_times)
    except ENGINE_ERRORS as error:
        raise ValueError(f"is not a Polars SQL expression: {plain_complaint(error)}") from None


def _converting(given: Formula, sql: str, complaint: str | None) -> Formula:
    """The `sql` gives null for a value `$0` that it cannot convert, and that is an error if there is a `complaint`."""
    expression = _polars(sql)

    def convert(before: pl.Series) -> Outcome:
        after = expression.outcome({"$0": before}, len(before)).value
        lost = operands.is_null(after).value & ~operands.is_null(before).value
        return formulas.failing(after, lost, complaint) if complaint else Outcome(after)

    return applying(convert, given)


def _compared_alike(one: pl.Series, other: pl.Series, holds: operands.Operator) -> Outcome:
    if one.dtype != other.dtype:
        return formulas.failing(one.is_null(), one.is_not_null(), "it compares a date with a length of time")
    return Outcome(holds(one, other))


def _first_value(first: Outcome, second: Outcome) -> Outcome:
    return formulas.either(operands.is_null(first.value).with_errors([first.error]), second, first)


def _further(one: pl.Series, other: pl.Series, holds: operands.Operator) -> Outcome:
    """As in SQL's `greatest` and `least`, a null is passed over."""
    wins, error = operands.compared(one, other, holds)
    wins = wins.fill_null(operands.is_null(other).value)
    return formulas.either(Outcome(wins, error), Outcome(one), Outcome(other))
