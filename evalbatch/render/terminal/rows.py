"""Failing rows, one row whole, and the rows of a query."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import polars as pl

from evalbatch.render.blocks import Piece, Styled
from evalbatch.render.row_values import TOLD_BY_TURNS, calls_by_turn, not_stored, spelled, turns_of
from evalbatch.render.terminal.console import say, table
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
                say(Styled(f"  {name}: {masker.text(value, 0, _LONGEST_SHOWN)}{cut}", "dim"))
        say()
    more = " Show more with --limit." if rows.height < total else ""
    whole = " For one row whole: evalbatch show ID"
    say(f"{rows.height:,} of {plural(total, 'failing row')}.{more}{whole}" if total else "No failing rows.")
    if total and (lacking := not_stored(manifest)):
        say(lacking)


def print_whole_row(row: dict[str, Any], manifest: Manifest) -> None:
    """Its columns, its conversation, and each verdict with its reason. Nothing is cut."""
    _print_heading(row, manifest)
    turns = turns_of(row)
    for name in ["case_id", "outcome", *(column.stored_as for column in manifest.columns), "reply"]:
        if row[name] is not None and not (turns and name in TOLD_BY_TURNS):
            _print_block(f"{name}:", spelled(row[name]))
    if turns:
        say()
        _print_conversation(row)
    say()
    for rule in manifest.rules:
        verdict, score = row[verdict_column(rule.name)], row.get(score_column(rule.name))
        scored = f" (score {score:.3g})" if rule.has_score and score is not None else ""
        if verdict is False:
            say(Styled("FAIL", "bold red"), f"  {rule.name}{scored}: {row['$failures'][rule.name]['reason']}")
        elif verdict:
            say(Styled("PASS", "bold green"), f"  {rule.name}{scored}")
        else:
            say(Styled(f"  –   {rule.name}: does not apply", "dim"))
    say(Styled(f"{row['points']:g} of {row['max_points']:g} points", "dim"))
    if lacking := not_stored(manifest):
        say(lacking)
    elif row["passed"] and manifest.only_in_failing_rows:
        dropped = ", ".join(manifest.only_in_failing_rows)
        say(f"This run is stored at the level `failures`, so a passing row keeps no {dropped}.")


def _print_heading(row: dict[str, Any], manifest: Manifest, mask: Callable[[str], str] = str) -> None:
    place = [f"{mask(row['source_file'])}:{row['source_line']}"] if row["source_file"] else []
    segments = {name: row[column] for name, column in manifest.segments.items()}
    place += [segment_label(name, mask(str(value))) for name, value in segments.items() if value is not None]
    row_id = mask(row["id"])
    say(Styled(row_id, "bold"), Styled("  " + " · ".join(each for each in place if each != row_id), "dim"))


def _print_failure(failure: dict[str, Any]) -> None:
    name_style, reason_style = ("dim", "dim") if failure["blocked"] else ("red", "")
    say(Styled(f"  {failure['rule']}", name_style), Styled(f": {failure['reason']}", reason_style))


def _print_conversation(row: dict[str, Any]) -> None:
    """Each rule is named at the calls that fail it, or else at its turn."""
    at_turn, at_call = defaultdict(list), defaultdict(list)
    for rule, failure in row["$failures"].items():
        if failure["column"] == "tool_calls" and failure["calls"]:
            for number in failure["calls"]:
                at_call[number].append(rule)
        else:
            at_turn[failure["turn"]].append(rule)

    def fails(rules: list[str]) -> Styled:
        return Styled(f"  fails {', '.join(rules)}" if rules else "", "red")

    for number, (turn, calls) in enumerate(zip(turns_of(row), calls_by_turn(row), strict=True), 1):
        say(Styled(f"turn {number}, {turn['role']}", "bold"), fails(at_turn[number]))
        for line in (turn["text"] or "").splitlines():
            say(f"  {line}")
        for call in calls:
            say(Styled(f"  {call.label}: {call.text}", "red" if call.failed else "cyan"), fails(at_call[call.number]))


def _print_block(label: str, content: str) -> None:
    first, *rest = content.splitlines() or [""]
    say(Styled(label, "dim"), f" {first}")
    for line in rest:
        say(f"  {line}")


def print_rows(frame: pl.DataFrame, width: int = 80) -> None:
    def cell(value: Any) -> Piece:
        if value is None:
            return Styled("null", "dim")
        if isinstance(value, bool):
            return str(value).lower()
        return (
            f"{round(value, 4) if abs(value) >= 0.01 else float(f'{value:.3g}')}"
            if isinstance(value, float)
            else shortened(str(value), width)
        )

    left = [place for place, dtype in enumerate(frame.dtypes) if not dtype.is_numeric()]
    table(frame.columns, (list(map(cell, row)) for row in frame.iter_rows()), left)
