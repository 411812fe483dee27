"""Failing rows, one row whole, and the rows of a query."""

from collections.abc import Callable, Collection
from typing import Any

import polars as pl
from rich.text import Text

from evalbatch.render.row_values import is_conversation, spelled
from evalbatch.render.terminal.console import say, table, text
from evalbatch.scoring.names import score_column, verdict_column
from evalbatch.store.manifest import Manifest
from evalbatch.text.masking import Masker
from evalbatch.words import plural, segment_label, shortened

_LONGEST_SHOWN = 300


def print_failures(rows: pl.DataFrame, manifest: Manifest, total: int, masker: Masker) -> None:
    """The rows have all their columns, since a reason may quote personal data from any."""
    for row in rows.iter_rows(named=True):
        failures = row.pop("$failures")
        _print_heading(row, manifest, masker.name)
        for failure in failures:
            _print_failure(failure | {"reason": masker.reason(failure["reason"], row.values())})
        if not failures:
            say("  unchecked: no code check applies to this row")
        for name, column in {**manifest.show, "reply": "reply"}.items():
            if row[column] is not None:
                value = spelled(row[column])
                cut = "…" * (len(value) > _LONGEST_SHOWN)
                say(text(f"  {name}: {masker.text(value, 0, _LONGEST_SHOWN)}{cut}", "dim"))
        say()
    more = " Show more with --limit." if rows.height < total else ""
    whole = " For one row whole: evalbatch show ID"
    say(f"{rows.height:,} of {plural(total, 'failing row')}.{more}{whole}" if total else "No failing rows.")


def print_whole_row(row: dict[str, Any], manifest: Manifest) -> None:
    """Its columns, its conversation, and each verdict with its reason. Nothing is cut."""
    _print_heading(row, manifest)
    turns = row.get("messages") if is_conversation(row.get("messages")) else None
    told_by_turns = ("messages", "tool_calls", "prompt", "last_role") if turns else ()
    for name in ["case_id", "outcome", *(column.stored_as for column in manifest.columns), "reply"]:
        if row[name] is not None and name not in told_by_turns:
            _print_block(f"{name}:", spelled(row[name]))
    if turns:
        say()
        _print_conversation(turns, row["$failures"].values())
    say()
    for rule in manifest.rules:
        verdict, score = row[verdict_column(rule.name)], row.get(score_column(rule.name))
        scored = f" (score {score:.3g})" if rule.has_score and score is not None else ""
        if verdict is False:
            say(text("FAIL", "bold red"), f"  {rule.name}{scored}: {row['$failures'][rule.name]['reason']}")
        elif verdict:
            say(text("PASS", "bold green"), f"  {rule.name}{scored}")
        else:
            say(text(f"  –   {rule.name}: does not apply", "dim"))
    say(text(f"{row['points']:g} of {row['max_points']:g} points", "dim"))


def _print_heading(row: dict[str, Any], manifest: Manifest, mask: Callable[[str], str] = str) -> None:
    place = [f"{mask(row['source_file'])}:{row['source_line']}"] if row["source_file"] else []
    segments = {name: row[column] for name, column in manifest.segments.items()}
    place += [segment_label(name, mask(str(value))) for name, value in segments.items() if value is not None]
    row_id = mask(row["id"])
    say(text(row_id, "bold"), text("  " + " · ".join(each for each in place if each != row_id), "dim"))


def _print_failure(failure: dict[str, Any]) -> None:
    name_style, reason_style = ("dim", "dim") if failure["blocked"] else ("red", "")
    say(text(f"  {failure['rule']}", name_style), text(f": {failure['reason']}", reason_style))


def _print_conversation(turns: list[dict[str, Any]], failures: Collection[dict[str, Any]]) -> None:
    calls = 0
    for number, turn in enumerate(turns, 1):
        failed = ", ".join(failure["rule"] for failure in failures if failure["turn"] == number)
        say(text(f"turn {number}, {turn['role']}", "bold"), text(f"  fails {failed}" if failed else "", "red"))
        for line in (turn["text"] or "").splitlines():
            say(f"  {line}")
        for call in turn["tool_calls"] or ():
            calls += 1
            say(text(f"  call {calls}: {call['name']} {call['arguments']}", "cyan"))


def _print_block(label: str, content: str) -> None:
    first, *rest = content.splitlines() or [""]
    say(text(label, "dim"), f" {first}")
    for line in rest:
        say(f"  {line}")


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
