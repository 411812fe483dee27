"""Reads runs of format 1, which stored only a sentence for each failure, in a column for each rule."""

import polars as pl

from evalbatch.analysis.database.engine import query_engine
from evalbatch.scoring.names import ROW_KEY
from evalbatch.store.manifest import Manifest
from evalbatch.values.duck import quote_name, quote_text

# Quoted text and numbers are what differs between failures of one kind.
_OWN_VALUES = r'"[^"]*"|-?\b\d[\d.]*'


def keyed(results: str) -> str:
    return f"(select *, row_number() over () as {quote_name(ROW_KEY)} from {results})"


def details(manifest: Manifest, results: str) -> str:
    """The columns of format 2's failures, as far as the sentences tell them."""
    reasons = ", ".join(quote_name(f"_reason_{rule.name}") for rule in manifest.rules)
    positions = range(len(manifest.rules))
    found = ", ".join(_found_by_equals(manifest, position) for position in positions)
    return f"""(
        select *, regexp_replace(reason, {quote_text(_OWN_VALUES)}, '…', 'g') as cause,
            null::uinteger as turn, null::varchar as field, null::uinteger as start, null::uinteger as length
        from (
            select {quote_name(ROW_KEY)}, unnest({list(positions)}) as position,
                unnest([{reasons}]::varchar[]) as reason, unnest([{found}]::varchar[]) as found
            from {results} where not passed)
        where reason is not null)"""


def split(manifest: Manifest, part: pl.DataFrame, first_key: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """One part as later formats store it: its results, and its failures."""
    part = part.with_columns((pl.int_range(pl.len()) + first_key).alias(ROW_KEY))
    reasons = [f"_reason_{rule.name}" for rule in manifest.rules]
    with query_engine(True).cursor() as cursor:
        cursor.register("part", part.select(ROW_KEY, "passed", *reasons).to_arrow())
        failures = pl.DataFrame(cursor.sql(f"from {details(manifest, 'part')}").to_arrow_table())
    # A cause that is guessed from a sentence may still hold the reply's words, and a stored one must not.
    cause = pl.col("reason").str.extract("^(no reply|unreadable record|blocked by \\w+$)").fill_null("fails the rule")
    return part.drop(reasons), failures.with_columns(cause=cause)


def _found_by_equals(manifest: Manifest, position: int) -> str:
    """The value in a reason such as `label is "late", expected "sent"`. Text is quoted, and other values are not."""
    rule, written = manifest.rules[position], manifest.suite["rules"][position]
    if rule.check != "equals":
        return "null"
    label = written.get("field") or written.get("column") or "reply"
    opening = "^" + r"\[[\d*]+\]".join(rf"\Q{piece}\E" for piece in label.split("[*]")) + " is "
    patterns = (opening + '(?:the text )?"(.*?)", expected ', opening + "(?:the number )?(.*?), expected ")
    reason = quote_name(f"_reason_{rule.name}")
    branches = (
        f"when regexp_matches({reason}, {pattern}, 's') then regexp_extract({reason}, {pattern}, 1, 's')"
        for pattern in map(quote_text, patterns)
    )
    return f"case {' '.join(branches)} end"
