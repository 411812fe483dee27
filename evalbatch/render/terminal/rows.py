"""Failing rows, and the rows of a query."""

from typing import Any

import polars as pl
from rich.text import Text

from evalbatch.render.terminal.console import say, table, text
from evalbatch.words import plural, segment_label, shortened


def print_failures(rows: pl.DataFrame, segments: dict[str, str], total: int) -> None:
    for row in rows.iter_rows(named=True):
        place = [f"{row['source_file']}:{row['source_line']}"] if row["source_file"] else []
        place += [segment_label(name, str(row[column])) for name, column in segments.items() if row[column] is not None]
        say(text(row["id"], "bold"), text("  " + " · ".join(each for each in place if each != row["id"]), "dim"))
        for failure in row["failures"]:
            say(
                text(f"  {failure['rule']}", "dim" if failure["blocked"] else "red"),
                text(f": {failure['reason']}", "dim" * failure["blocked"]),
            )
        if not row["failures"]:
            say("  unchecked: no code check applies to this row")
        if row["reply"] is not None:
            say(text(f"  reply: {shortened(row['reply'], 300)}", "dim"))
        say()
    more = " Show more with --limit." if rows.height < total else ""
    say(f"{rows.height:,} of {plural(total, 'failing row')}.{more}" if total else "No failing rows.")


def print_rows(frame: pl.DataFrame, width: int = 80) -> None:
    def cell(value: Any) -> Text:
        if value is None:
            return text("null", "dim")
        if isinstance(value, bool):
            return text(str(value).lower())
        return text(
            f"{round(value, 4) if abs(value) >= 0.01 else float(f'{value:.3g}')}"
            if isinstance(value, float)
            else shortened(str(value), width)
        )

    left = [place for place, dtype in enumerate(frame.dtypes) if not dtype.is_numeric()]
    table(frame.columns, (list(map(cell, row)) for row in frame.iter_rows()), left)
