"""A run's place in time, and which run came before it."""

from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta

import polars as pl

from evalbatch.analysis.database.engine import query_engine
from evalbatch.analysis.database.tables import results_table
from evalbatch.errors import EvalbatchError
from evalbatch.store.manifest import StoredRun
from evalbatch.store.parts import scan
from evalbatch.values.duck import quote_name

TIME_COLUMNS = ("timestamp", "day")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Seconds since 1970. A smaller number is a count or a duration, and a larger one is past Python's last year.
_EARLIEST, _LATEST = 10**8, 253_402_300_000


def parse_time(time: str | date) -> datetime:
    """A date is its midnight, and a time is in UTC unless it says otherwise."""
    try:
        moment = datetime.fromisoformat(time.isoformat() if isinstance(time, date) else str(time).strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise EvalbatchError(
            f"'{time}' is not a time. Give --as-of a date or a time such as 2026-03-02 or 2026-03-02T18:00Z."
        ) from None


def as_of(run: StoredRun) -> datetime:
    """A run of format 1 did not store it."""
    return run.manifest.as_of or latest_row_time(run) or run.manifest.started_at


def place_in_time(run: StoredRun) -> tuple[datetime, datetime]:
    return as_of(run), run.manifest.started_at


def latest_row_time(run: StoredRun) -> datetime | None:
    """The latest `timestamp` or `day`. Values that are no time are passed over."""
    # A run of format 1 lists all its columns, so one with no such column need not be opened.
    if run.manifest.format_version == 1 and not any(each.name.lower() in TIME_COLUMNS for each in run.manifest.columns):
        return None
    schema = scan(run.parts()[:1]).collect_schema()
    latest = ", ".join(_latest_seconds(name, dtype) for name, dtype in schema.items() if name.lower() in TIME_COLUMNS)
    if not latest:
        return None
    with query_engine(True).cursor() as cursor:
        [(seconds,)] = cursor.execute(f"select greatest({latest}) from {results_table(run)}").fetchall()
    return None if seconds is None else _EPOCH + timedelta(seconds=seconds)


def _latest_seconds(column: str, dtype: pl.DataType) -> str:
    if dtype in (pl.Date, pl.Datetime):
        seconds = f"epoch({quote_name(column)})"
    elif dtype.is_numeric():
        seconds = _epoch_seconds(f"{quote_name(column)}::double")
    else:
        text = f"""trim({quote_name(column)}::varchar, '"')"""  # in a column of mixed types, text is JSON
        as_number = _epoch_seconds(f"try_cast({text} as double)")
        seconds = f"coalesce(epoch(try_cast({text} as timestamptz)), {as_number})"
    return f"max({seconds}) filter ({seconds} between {_EARLIEST} and {_LATEST})"


def _epoch_seconds(number: str) -> str:
    """From seconds, milliseconds, microseconds or nanoseconds, told apart by their size."""
    units = " ".join(f"when {number} < {1e11 * unit} then {unit}" for unit in (1, 10**3, 10**6))
    return f"{number} / case {units} else 1e9 end"


def previous_run(run: StoredRun, others: Iterable[StoredRun]) -> StoredRun | None:
    """The suite's last run before this one, leaving out those that only did the very same work."""
    manifest, now = run.manifest, place_in_time(run)
    candidates = [
        (place_in_time(other), other)
        for other in others
        if other.manifest.name == manifest.name
        and not (other.manifest.suite_hash == manifest.suite_hash and other.manifest.has_inputs_of(manifest))
    ]
    earlier = [(place, other) for place, other in candidates if place < now]
    return max(earlier, key=lambda each: each[0])[1] if earlier else None
