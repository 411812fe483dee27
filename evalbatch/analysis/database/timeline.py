"""A run's place in time, and which run came before it."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta

import polars as pl

from evalbatch.analysis.database.engine import query_engine
from evalbatch.analysis.database.tables import CASE, results_table
from evalbatch.errors import EvalbatchError
from evalbatch.store.manifest import StoredRun
from evalbatch.store.parts import scan
from evalbatch.values.duck import quote_name

TIME_COLUMNS = ("timestamp", "day")
_MOST_TIMES = 200_000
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
    return run.manifest.as_of or median_row_time(run) or run.manifest.started_at


def place_in_time(run: StoredRun) -> tuple[datetime, datetime]:
    return as_of(run), run.manifest.started_at


def folder_value(columns: dict[str, str | None], key: str) -> str | None:
    """The `day` of `year=2026/month=03/day=02` is the whole date, or every month's second day would be one."""
    value = columns.get(key)
    if value and key.lower() == "day":
        named = {name.lower(): each for name, each in columns.items()}
        month = "-".join(filter(None, [named.get("year"), named.get("month")]))
        if month and (time := folder_time(f"{month}-{value}")):
            return str(time.date())
    return value


def folder_time(value: str | None) -> datetime | None:
    """Of the value in a folder's name, such as `day=2026-03-02`, if that is a date or a time."""
    if parts := re.fullmatch(r"(\d{4})[-_./](\d\d?)[-_./](\d\d?)", value or ""):
        value = "{}-{:0>2}-{:0>2}".format(*parts.groups())
    try:
        return parse_time(value or "")
    except EvalbatchError:
        return None


def median_row_time(run: StoredRun) -> datetime | None:
    """Of the `timestamp` column, or else of `day`. Values that are no time are passed over."""
    schema = scan(run.parts()[:1]).collect_schema()
    columns = [name for wanted in TIME_COLUMNS for name in schema if name.lower() == wanted]
    if not columns:
        return None
    medians = ", ".join(_median_seconds(name, schema[name]) for name in columns)
    # A median holds all its values in memory, so that of a large run is taken from a fixed share of its rows.
    step = run.manifest.rows // _MOST_TIMES + 1
    with query_engine(True).cursor() as cursor:
        query = (
            f"select coalesce({medians}) from {results_table(run)} where hash(source_file, source_line) % {step} = 0"
        )
        [(seconds,)] = cursor.execute(query).fetchall()
    return None if seconds is None else _EPOCH + timedelta(seconds=seconds)


def _median_seconds(column: str, dtype: pl.DataType) -> str:
    if dtype in (pl.Date, pl.Datetime):
        seconds = f"epoch({quote_name(column)})"
    elif dtype.is_numeric():
        seconds = _epoch_seconds(f"{quote_name(column)}::double")
    else:
        text = f"""trim({quote_name(column)}::varchar, '"')"""  # in a column of mixed types, text is JSON
        as_number = _epoch_seconds(f"try_cast({text} as double)")
        seconds = f"coalesce(epoch(try_cast({text} as timestamptz)), {as_number})"
    return f"median({seconds}) filter ({seconds} between {_EARLIEST} and {_LATEST})"


def _epoch_seconds(number: str) -> str:
    """From seconds, milliseconds, microseconds or nanoseconds, told apart by their size."""
    units = " ".join(f"when {number} < {1e11 * unit} then {unit}" for unit in (1, 10**3, 10**6))
    return f"{number} / case {units} else 1e9 end"


def shares_most_cases(run: StoredRun, other: StoredRun) -> bool:
    """Whether most of the run's cases are in the other too."""
    if not all(each.manifest.has_ids and each.manifest.keeps("verdicts") for each in (run, other)):
        return False
    with query_engine(True).cursor() as cursor:
        [(share,)] = cursor.execute(f"""
            select avg(({CASE} in (select {CASE} from {results_table(other)}))::int)
            from (select distinct {CASE} as case_id, null as id from {results_table(run)})""").fetchall()
    return bool(share and share > 0.5)


def is_same_night(run: StoredRun, other: StoredRun) -> bool:
    """Whether both scored one export. Two days that were given their dates are two, even if their bytes agree."""
    if run.manifest.is_dated and other.manifest.is_dated:
        return as_of(run) == as_of(other)
    return run.manifest.has_inputs_of(other.manifest)


def repeats_work(run: StoredRun, other: StoredRun) -> bool:
    same_suite = run.manifest.suite_hash == other.manifest.suite_hash
    return same_suite and run.manifest.has_inputs_of(other.manifest) and is_same_night(run, other)


def previous_run(run: StoredRun, others: Iterable[StoredRun]) -> StoredRun | None:
    """The suite's last run before this one, leaving out those that only did the very same work."""
    now = place_in_time(run)
    own = (other for other in others if other.manifest.name == run.manifest.name and not repeats_work(run, other))
    return max((other for other in own if place_in_time(other) < now), key=place_in_time, default=None)
