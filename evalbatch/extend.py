"""All that the author of a check or a log format imports. docs/extending.md has an example of each."""

from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.result import Problem, Result
from evalbatch.checks.base.value_check import ValueCheck
from evalbatch.options import RowCount, RowNumber, RowText, RowTexts
from evalbatch.values.column import Kind

__all__ = [
    "CheckInput",
    "Kind",
    "Problem",
    "Result",
    "RowCount",
    "RowNumber",
    "RowText",
    "RowTexts",
    "ValueCheck",
]
