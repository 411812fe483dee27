"""Parses each record of a batch once, and gives it to its format."""

import codecs
import io
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import count
from typing import Any, Required, TypedDict

import msgspec

from evalbatch.logs.entry import TOKENS, Entry, Source
from evalbatch.logs.log_format import LogFormat, Record, Wanted
from evalbatch.logs.parsed import NotUnderstood, as_number, as_text, as_time, dig, pick, unquoted, value_at
from evalbatch.sources.files.pieces import NOT_UTF8, Columns, Lines, Piece
from evalbatch.values import exact
from evalbatch.values.column import Kind, Values
from evalbatch.values.paths import first_keys, parse_path

# Where a body lacks one of these standard columns, the record's own key of that name gives it.
_OWN_FACTS = frozenset({"model", "trace_id", "finish_reason", "latency_ms", "timestamp", "day", *TOKENS})
# So many records that a format's type does not fit show that the others are of another shape too.
_MOST_MISSES = 50
_BLANK = re.compile(r"[\s\x1a]*").fullmatch

_decode = msgspec.json.Decoder().decode
_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def read_entries(pieces: Sequence[Piece], log_format: LogFormat, wanted: Wanted) -> list[Entry]:
    """At least one for each record, in order."""
    reader = _Reader(log_format, wanted)
    for piece in pieces:
        if isinstance(piece, Lines):
            reader.read_lines(piece)
        else:
            reader.read_rows(piece)
    return reader.entries


class _Reader:
    def __init__(self, log_format: LogFormat, wanted: Wanted) -> None:
        self.format, self.wanted = log_format, wanted
        self.entries: list[Entry] = []
        self.decode_typed = _typed_decoder(log_format, wanted)
        self.misses = 0
        self.keeps_own = bool(wanted.every_key or wanted.keys or wanted.paths)

    def read_lines(self, piece: Lines) -> None:
        source = Source(piece.file.label, piece.file.folder_columns, has_cells=False)
        numbers = count(piece.numbers) if isinstance(piece.numbers, int) else piece.numbers
        read, wanted, add = self.format.read, self.wanted, self.add
        for number, line in zip(numbers, io.BytesIO(piece.data), strict=False):
            if self.decode_typed and not piece.problem:
                try:
                    # The typed decoder does not look into the text that it skips.
                    record = self.decode_typed(line if line.isascii() else line.decode())
                    entries = read(record, wanted)
                except (ValueError, NotUnderstood, RecursionError):
                    self.misses += 1
                    if self.misses > _MOST_MISSES + len(self.entries) // 2:
                        self.decode_typed = None
                else:
                    add(entries, record, source, number, line)
                    continue
            record, problem = (None, piece.problem) if piece.problem else _parse(line)
            if record is not None or problem:
                add(self.read_record(record, problem), record or {}, source, number, line)

    def read_rows(self, piece: Columns) -> None:
        columns = {name: Values.of(series) for name, series in piece.columns.items()}
        source = Source(piece.file.label, piece.file.folder_columns, any(each.has_cells for each in columns.values()))
        cells = [_as_python(values, name in self.format.nested) for name, values in columns.items()]
        rows = zip(*cells, strict=True) if cells else [()] * piece.rows
        for (number, problem, raw), row in zip(piece.origin[:, 1:].iter_rows(), rows, strict=True):
            record = dict(zip(columns, row, strict=True))
            entries = self.read_record(record, problem)
            # The other columns of a row belong to every record that it holds.
            for entry in entries if self.keeps_own and not self.format.keeps_every_key else ():
                if entry.own is not None and entry.own is not record:
                    entry.own = {key: each for key, each in record.items() if key in self.wanted.keys} | entry.own
            self.add(entries, record, source, number, raw)

    def read_record(self, record: Record | None, problem: str | None) -> Sequence[Entry]:
        try:
            return [Entry(problem=problem)] if problem or record is None else self.format.read(record, self.wanted)
        except NotUnderstood as error:
            return [Entry(problem=str(error), id=pick(record, "custom_id", "id"))]
        except RecursionError:
            return [Entry(problem=f"the record is {exact.TOO_DEEP}")]

    def add(self, entries: Sequence[Entry], record: Record, source: Source, line: int, raw: bytes | str | None) -> None:
        wanted = self.wanted
        for entry in entries or [Entry(kind="other", own={})]:
            own = record if entry.own is None else entry.own
            entry.source, entry.line = source, line
            if not _OWN_FACTS.isdisjoint(own):
                _add_own_facts(entry, own)
            if wanted.tools:
                entry.tools = entry.tools or own.get("tools") or _tools_in(unquoted(entry.request))
            # Only the start of a trace can tell that a user asked, and got no call.
            if not wanted.requests or (entry.parent and entry.kind in ("other", "tool")):
                entry.request = None
            entry.own = self.wanted_of(own, record) if self.keeps_own else None
            if wanted.group_by:
                entry.group = _group_of(entry, own, record, wanted.group_by)
            self.entries.append(entry)
            if entry.problem or entry.kind == "end":
                self.keep_text(entry, own if len(entries) > 1 else record if raw is None else raw)

    def wanted_of(self, own: Record, record: Record) -> Record:
        wanted = self.wanted
        kept = own if wanted.every_key else {key: own[key] for key in wanted.keys if key in own}
        for path in wanted.paths:
            if own.get(path) is None and (value := _find(path, own, record)) is not None:
                kept = kept | {path: value}
        return kept

    def keep_text(self, entry: Entry, raw: bytes | str | Record) -> None:
        """Of an unreadable record, for the `rejects` view. One that is not even JSON may still show its group."""
        if entry.failed:
            entry.problem = None  # the call failed, and that is all there is to read
        text = raw.decode(errors="backslashreplace").rstrip("\r\n") if isinstance(raw, bytes) else as_text(raw)
        entry.raw = (text or "").removeprefix("\ufeff")
        if entry.problem and entry.group is None:
            for group in _groups_in(entry.raw, self.wanted.group_by):
                self.entries.append(Entry(kind="damage", source=entry.source, line=entry.line, group=group))


def _typed_decoder(log_format: LogFormat, wanted: Wanted) -> Callable[[Any], Record] | None:
    if not log_format.typed or wanted.roles:
        return None
    [(key, kind)] = log_format.typed.items()
    key = wanted.messages or key if log_format.name == "messages" else key
    keys = {*wanted.keys, *first_keys([*wanted.paths, *wanted.group_by])}
    if key in keys or (wanted.every_key and not log_format.keeps_every_key):
        return None  # the suite wants it as it was written
    if not wanted.every_key:
        return _decoder_of(key, kind, frozenset({*keys, *log_format.beside_typed, *_OWN_FACTS}))
    decode_one = msgspec.json.Decoder(kind).decode

    def decode_all(line: Any) -> Record:
        members = _decode_members(line)
        if key not in members:
            raise NotUnderstood(key)
        return {name: decode_one(raw) if name == key else _decode(raw) for name, raw in members.items()}

    return decode_all


@lru_cache(maxsize=16)
def _decoder_of(key: str, kind: Any, others: frozenset[str]) -> Callable[[Any], Record]:
    members = {**dict.fromkeys(sorted(others), Any), key: Required[kind]}
    return msgspec.json.Decoder(TypedDict("Typed", members, total=False)).decode  # type: ignore[operator]


def _parse(line: bytes) -> tuple[Record | None, str | None]:
    """The record, or why the line is none. A blank line has neither."""
    try:
        record = _decode(line)
    except (ValueError, RecursionError):
        try:
            # Files that were joined end to end have a byte order mark where each begins.
            text = line.removeprefix(codecs.BOM_UTF8).decode().rstrip("\r\n")
            if _BLANK(text):
                return None, None
            record = exact.parse(text)
        except UnicodeDecodeError:
            return None, NOT_UTF8
        except exact.NotJson as error:
            return None, f"the line is not JSON: {error}"
    return (record, None) if type(record) is dict else (None, "the line is JSON, but not an object")


def _as_python(values: Values, is_nested: bool) -> list[Any]:
    values = values.commas_typed.without_nulls()
    items = values.text.to_list()
    for row in (~values.is_kind(Kind.STRING, Kind.CELL) & values.text.is_not_null()).arg_true():
        items[row] = exact.parse_or(items[row], items[row])
    return [unquoted(item or None) for item in items] if is_nested else items


def _add_own_facts(entry: Entry, own: Record) -> None:
    for name in _OWN_FACTS.intersection(own):
        field = "start" if name == "timestamp" else name
        if getattr(entry, field) is not None or (value := own[name]) is None or value == "":
            continue
        if name in ("timestamp", "day"):
            value = as_time(value)
        elif name == "finish_reason":
            value = as_text(value)
        elif name == "latency_ms":
            value = None if entry.start and entry.end else as_number(value)
        elif name in TOKENS:
            value = None if (number := as_number(value)) is None else int(number)
        setattr(entry, field, value)


def _tools_in(request: Any) -> Any:
    return dig(request, "tools") or dig(request, "toolConfig", "tools") or dig(request, "config", "tools")


def _find(path: str, own: Record, record: Record) -> Any:
    """A key that is named just like a path is that path."""
    if (value := own.get(path)) is None:
        value = value_at(own, path)
    return value_at(record, path) if value is None and record is not own else value


def _group_of(entry: Entry, own: Record, record: Record, paths: Sequence[str]) -> str | None:
    assert entry.source
    for path in paths:
        value = getattr(entry, path) if path in ("trace_id", "id", "model") else None
        if path == "source_file":
            value = entry.source.label
        if value is None and (value := _find(path, own, record)) is None:
            value = entry.source.folder_columns.get(path)
        # As ids are compared: `7`, `7.0` and "7" are one.
        if text := as_text(int(value) if type(value) is float and value.is_integer() else value):
            return text
    return None


def _groups_in(text: str, paths: Sequence[str]) -> Iterator[str]:
    """The values under the group's key, as a member or as an OTLP attribute, in text that cannot be parsed."""
    for path in paths:
        key = (
            "(?i:trace_?id)" if path == "trace_id" else f"(?:{re.escape(path)}|{re.escape(str(parse_path(path)[-1]))})"
        )
        pattern = rf'"{key}\\?"\s*(?::|,\s*"value"\s*:\s*\{{\s*"\w+"\s*:)\s*(?:\\?"(?:0x)?([^"\\]+)\\?"|(\d+)\s*[,}}])'
        yield from dict.fromkeys(match[1] or match[2] for match in re.finditer(pattern, text))
