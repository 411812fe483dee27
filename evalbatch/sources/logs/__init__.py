"""Provider and tracing exports, as a table of the standard columns."""

from collections.abc import Sequence
from contextlib import suppress

import polars as pl

from evalbatch.sources.logs import providers, tracing
from evalbatch.sources.logs.calls import standard_columns
from evalbatch.sources.logs.otel import read_otel
from evalbatch.sources.pieces import Columns, Piece
from evalbatch.sources.table import Table, concat_tables, line_problems, rejecting, runs_of, with_folder_columns
from evalbatch.values.column import Kind, Values, json_objects, masked
from evalbatch.values.decode import decode
from evalbatch.values.paths import parse_path

_ENVELOPES = {
    "openai": providers.read_openai,
    "anthropic": providers.read_anthropic,
    "messages": providers.read_messages,
    "gemini": providers.read_gemini,
    "bedrock": providers.read_bedrock,
    "langfuse": tracing.read_langfuse,
    "langsmith": tracing.read_langsmith,
    "litellm": tracing.read_litellm,
    "phoenix": tracing.read_phoenix,
}


def read_log(pieces: Sequence[Piece], log_format: str, named: Sequence[str]) -> tuple[Table, int]:
    """The model calls, with whichever of the `named` columns the records have, and the count of other records."""
    results = [
        _read_lines(_as_lines(run) if isinstance(run, Columns) else run, log_format, named) for run in runs_of(pieces)
    ]
    table = concat_tables([table for table, _ in results])
    return with_folder_columns(table, {piece.file for piece in pieces}), sum(count for _, count in results)


def _as_lines(piece: Columns) -> pl.DataFrame:
    return piece.origin.with_columns(raw=pl.coalesce("raw", pl.lit(json_objects(pl.DataFrame(piece.columns)))))


def _read_lines(lines: pl.DataFrame, log_format: str, named: Sequence[str]) -> tuple[Table, int]:
    decoded = decode(masked(lines["raw"], lines["problem"].is_null()), ())
    lines = lines.with_columns(problem=pl.coalesce("problem", pl.lit(line_problems(decoded))))
    records = decoded.root.text_of(Kind.OBJECT)
    attributes: dict[str, Values] = {}
    if log_format == "otel":
        rows, records, calls, attributes = read_otel(records, named)
        lines = lines[rows].with_columns(raw=pl.coalesce(pl.lit(records), "raw"))
    else:
        calls = _ENVELOPES[log_format](records)
    standard = standard_columns(calls)
    not_understood = pl.when(standard["outcome"] == "unreadable").then(
        pl.lit(f"the record has no shape that `{log_format}` is known to have")
    )
    origin = rejecting(lines, pl.select(not_understood).to_series())

    own = {name: values.pack() for name, values in attributes.items()} | _own_columns(
        records, [name for name in named if name not in standard.columns]
    )
    is_call = standard["outcome"] != "not_llm"
    columns = standard.to_dict() | {name: series for name, series in own.items() if name not in standard.columns}
    return Table(origin.filter(is_call), {name: series.filter(is_call) for name, series in columns.items()}), len(
        is_call
    ) - int(is_call.sum())


def _own_columns(records: pl.Series, named: Sequence[str]) -> dict[str, pl.Series]:
    """The record's own top-level keys that the suite names, or that its paths begin with."""
    keys = dict.fromkeys(named)
    for name in named:
        with suppress(ValueError):
            keys |= dict.fromkeys(step for step in parse_path(name)[:1] if isinstance(step, str))
    members: dict[tuple[str, ...], Values] = decode(records, [(key,) for key in keys]).members if keys else {}
    return {key: values.pack() for (key,), values in members.items() if values.kind.null_count() < len(records)}
