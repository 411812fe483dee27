"""`xml`: tags that open and close, or one well-formed document."""

import re
from typing import Self
from xml.parsers import expat

import polars as pl
from pydantic import model_validator

from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.result import Problem, Result
from evalbatch.checks.base.value_check import ValueCheck
from evalbatch.options import Column, RowTexts, problem_at
from evalbatch.text.spans import CODE_BLOCK, CODE_SPAN, FENCE
from evalbatch.values.column import TEXT

_NAME = r"[^\W\d][\w:.-]*"
_TAG = rf"""</{_NAME}\s*>|<{_NAME}(?:\s+[\w:.-]+(?:\s*=\s*(?:"[^"]*"|'[^']*'|[^\s"'<>]*[^\s"'<>/]))?)*\s*/?>"""
_NOT_MARKUP = rf"(?s)<!--.*?-->|<!\[CDATA\[.*?\]\]>|{CODE_SPAN}"
_PARTS = re.compile(r"<(/?)([^\s/>]+)")


class Xml(ValueCheck):
    """Each tag is opened and closed, properly nested; or the text is one well-formed document."""

    name = "xml"

    tags: RowTexts | None = None
    document: bool = False

    @model_validator(mode="after")
    def _asks_for_something(self) -> Self:
        if self.tags is None and not self.document:
            raise ValueError("needs `tags`, `document: true` or both")
        for tag in self.tags if isinstance(self.tags, list) else ():
            if not re.fullmatch(_NAME, tag):
                raise problem_at(("tags",), f"'{tag}' is not the name of a tag; write it without < and >")
        return self

    def examine(self, inputs: CheckInput) -> Result:
        if self.document:
            return inputs.each_row(_document_problem, self.option("tags"))
        # Tags in code are being talked about. But a reply with none outside its fenced blocks has fenced its answer.
        outside, inside = _tags(TEXT.str.replace_all(CODE_BLOCK, " ")), _tags(TEXT.str.replace_all(FENCE, " "))
        inputs = inputs.with_columns(found=outside)
        if self.tags and not isinstance(self.tags, Column):
            # Most replies have just the tags asked for, one after another.
            in_a_row = "".join(f"<{tag}></{tag}>" for tag in self.tags)
            inputs = inputs.where(pl.col("found").list.join("") != in_a_row)
        return inputs.with_columns(fenced=inside, text=pl.lit("")).each_row(
            _tags_problem, pl.col("found"), pl.col("fenced"), self.option("tags")
        )


def _tags(text: pl.Expr) -> pl.Expr:
    return text.str.replace_all(_NOT_MARKUP, " ").str.extract_all(_TAG)


def _tags_problem(_: str, outside_code: list[str], with_fenced: list[str], tags: list[str]) -> Problem | None:
    has_any = any(_PARTS.findall(markup)[0][1] in tags for markup in outside_code)
    return _nesting_problem(outside_code if has_any else with_fenced, tags)


def _nesting_problem(found: list[str], tags: list[str]) -> Problem | None:
    """Tags that were not asked for, such as an HTML <br>, are prose."""
    opened: list[str] = []
    seen = set()
    for markup in found:
        closes, name = _PARTS.match(markup).groups()  # type: ignore[union-attr]
        if name not in tags:
            continue
        seen.add(name)
        if not closes:
            opened += [] if markup.endswith("/>") else [name]
        elif opened[-1:] != [name] and name not in opened:
            return Problem("closes </{}> without opening it", name, found=markup, span="found")
        elif (inner := opened.pop()) != name:
            return Problem("closes </{}> while <{}> is still open", name, inner, found=markup, span="found")
    return Problem("never closes <{}>", opened[-1]) if opened else _lacking(tags, seen)


def _lacking(tags: list[str] | None, seen: set[str]) -> Problem | None:
    return next((Problem("has no <{}>", tag) for tag in tags or () if tag not in seen), None)


def _document_problem(text: str, tags: list[str] | None) -> Problem | None:
    seen: set[str] = set()
    parser = expat.ParserCreate("utf-8")
    parser.StartElementHandler = lambda name, _: seen.add(name)
    # Refusing makes a reference to a file or a URL an error. Expat itself limits how far entities expand.
    parser.ExternalEntityRefHandler = lambda *_: 0
    try:
        parser.Parse(text.strip().encode(), True)
    except expat.ExpatError as error:
        return Problem("is not well-formed XML: {}", error)
    return _lacking(tags, seen)
