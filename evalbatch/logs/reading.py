"""Parses each record of a batch once, and gives it to its format."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, Required, TypedDict

import msgspec
from msgspec.structs import astuple

from evalbatch.logs.entry import TOKENS, Entry, Source
from evalbatch.logs.log_format import LogFormat, Record, Wanted
from evalbatch.logs.parsed import NotUnderstood, as_id, as_number, as_text, as_time, dig, pick, unquoted, value_at
from evalbatch.logs.usage import as_count
from evalbatch.sources.files.lines import as_rejected, few_at_a_time, parse_line
from evalbatch.sources.files.pieces import Columns, Lines, Piece
from evalbatch.values import exact
from evalbatch.values.column import Kind, Values
from evalbatch.values.paths import first_keys, parse_path

# Where a body lacks one of these standard columns, the record's own key of that name gives it.
_OWN_FACTS = frozenset({"model", "trace_id", "finish_reason", "latency_ms", "timestamp", "day", *TOKENS})
_ROWS_AT_A_TIME = 200
_MOST_KEYS = 64


def read_entries(pieces: Sequence[Piece], log_format: LogFormat, wanted: Wanted) -> Iterator[list[Entry]]:
    """At least one for each record, in order and a few at a time."""
    reader = _Reader(log_format, wanted)
    for piece in pieces:
        yield from reader.read_lines(piece) if isinstance(piece, Lines) else reader.read_rows(piece)


class _Reader:
    def __init__(self, log_format: LogFormat, wanted: Wanted) -> None:
        self.format, self.wanted = log_format, wanted
        self.entries: list[Entry] = []
        self.typed_key = _typed_key(log_format, wanted)
        self.decode_typed: Callable[[Any], Record] | None = None
        # Where a line that is a bare list of turns is put.
        self.list_key = wanted.messages or "messages" if log_format.name == "messages" else None
        self.own_facts = _OWN_FACTS - {"trace_id"} if log_format.has_spans else _OWN_FACTS  # those read it themselves
        self.keys_seen: dict[str, None] = {}
        self.keeps_own = wanted.own_keys
        self.wants_more = bool(self.keeps_own or wanted.requests or wanted.tools)

    def taken(self) -> list[Entry]:
        entries, self.entries = self.entries, []
        return entries

    def read_lines(self, piece: Lines) -> Iterator[list[Entry]]:
        source = Source(piece.file.label, piece.file.folder_columns, has_cells=False)
        read, wanted, add = self.format.read, self.wanted, self.add
        for lines, numbers in few_at_a_time(piece):
            decode_typed, misses = None if piece.problem else self.decode_typed, 0
            for line, number in zip(lines, numbers, strict=True):
                if decode_typed:
                    try:
                        # The typed decoder does not look into the text that it skips.
                        record = decode_typed(line if line.isascii() else line.decode())
                        entries = read(record, wanted)
                    except (ValueError, NotUnderstood, RecursionError):
                        misses += 1
                    else:
                        add(entries, record, source, number, line)
                        continue
                parsed, problem = (None, piece.problem) if piece.problem else parse_line(line, self.list_key)
                if parsed is not None or problem:
                    if self.typed_key in (parsed or ()):
                        self.keys_seen |= dict.fromkeys(parsed or ())
                    add(self.read_record(parsed, problem), parsed or {}, source, number, line)
            self.choose_decoder(fits=not decode_typed or 2 * misses <= len(lines))
            yield self.taken()

    def choose_decoder(self, fits: bool) -> None:
        """The format's type is tried once a record has its key, and for as long as it fits most."""
        wanted, key = self.wanted, self.typed_key
        if key is None or key not in self.keys_seen:
            return
        if not fits or (wanted.every_key and len(self.keys_seen) > _MOST_KEYS):
            self.typed_key = self.decode_typed = None
            return
        [kind] = self.format.typed.values()
        needed = {*wanted.keys, *first_keys([*wanted.paths, *wanted.group_by]), *self.format.beside_typed, *_OWN_FACTS}
        self.decode_typed = _decoder(
            key, kind, tuple(self.keys_seen if wanted.every_key else sorted(needed)), wanted.every_key
        )

    def read_rows(self, piece: Columns) -> Iterator[list[Entry]]:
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
            if len(self.entries) >= _ROWS_AT_A_TIME:
                yield self.taken()
        yield self.taken()

    def read_record(self, record: Record | None, problem: str | None) -> Sequence[Entry]:
        try:
            return [Entry(problem=problem)] if problem or record is None else self.format.read(record, self.wanted)
        except NotUnderstood as error:
            return [Entry(problem=str(error), id=pick(record, "custom_id", "id"))]
        except RecursionError:
            return [Entry(problem=f"the record is {exact.TOO_DEEP}")]

    def add(self, entries: Sequence[Entry], record: Record, source: Source, line: int, raw: bytes | str | None) -> None:
        for entry in entries or [Entry(kind="other", own={})]:
            own = record if entry.own is None else entry.own
            entry.source, entry.line = source, line
            if not self.own_facts.isdisjoint(own):
                _add_own_facts(entry, own)
            if self.wants_more:
                self.keep_what_is_wanted(entry, own, record)
            else:
                entry.own = entry.request = entry.tools = None
            self.entries.append(entry)
            if entry.problem or entry.kind == "end":
                self.keep_text(entry, own if len(entries) > 1 else record if raw is None else raw)

    def keep_what_is_wanted(self, entry: Entry, own: Record, record: Record) -> None:
        wanted = self.wanted
        entry.tools = entry.tools or own.get("tools") or _tools_in(unquoted(entry.request)) if wanted.tools else None
        # Only the start of a trace can tell that a user asked, and got no call.
        if not wanted.requests or (entry.parent and entry.kind in ("other", "tool")):
            entry.request = None
        entry.own = self.wanted_of(own, record) if self.keeps_own else None
        if wanted.group_by:
            entry.group = _group_of(entry, own, record, wanted.group_by)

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
        entry.raw = as_rejected(raw) if isinstance(raw, bytes) else as_text(raw) or ""
        if entry.problem and entry.group is None:
            for group in _groups_in(entry.raw, self.wanted.group_by):
                self.entries.append(Entry(kind="damage", source=entry.source, line=entry.line, group=group))


def _typed_key(log_format: LogFormat, wanted: Wanted) -> str | None:
    """None where the suite wants that key as it was written."""
    key = next(iter(log_format.typed), None)
    key = wanted.messages or key if key == "messages" else key
    is_wanted = key in {*wanted.keys, *first_keys([*wanted.paths, *wanted.group_by])}
    return None if is_wanted or wanted.roles or (wanted.every_key and not log_format.keeps_every_key) else key


@lru_cache(maxsize=64)
def _decoder(key: str, kind: Any, others: tuple[str, ...], refuses_more: bool) -> Callable[[Any], Record]:
    """Gives a record with `key` as that `kind`, and the `others` as they are."""
    if not refuses_more:
        members = {**dict.fromkeys(others, Any), key: Required[kind]}
        return msgspec.json.Decoder(TypedDict("Typed", members, total=False)).decode  # type: ignore[operator]
    fields = [
        (f"key_{place}", kind if name == key else Any, msgspec.field(name=name, default=msgspec.UNSET))
        for place, name in enumerate(others)
    ]
    try:
        decode = msgspec.json.Decoder(msgspec.defstruct("Typed", fields, forbid_unknown_fields=True)).decode
    except ValueError:  # a key with a quote or a backslash in it
        return _decoder(key, kind, (key,), refuses_more)
    return lambda line: {
        name: each for name, each in zip(others, astuple(decode(line)), strict=True) if each is not msgspec.UNSET
    }


def _as_python(values: Values, is_nested: bool) -> list[Any]:
    values = values.commas_typed.without_nulls()
    items = values.text.to_list()
    for row in (~values.is_kind(Kind.STRING, Kind.CELL) & values.text.is_not_null()).arg_true():
        items[row] = exact.parse_or(items[row], items[row])
    return [unquoted(item or None) for item in items] if is_nested else items


def _add_own_facts(entry: Entry, own: Record) -> None:
    for name in _OWN_FACTS.intersection(own):
        field = "start" if name == "timestamp" else name
        if getattr(entry, field) is not None or (value := own[name]) in (None, ""):
            continue
        if name in ("timestamp", "day"):
            value = as_time(value)
        elif name == "finish_reason":
            value = as_text(value)
        elif name == "latency_ms":
            value = None if entry.start and entry.end else as_number(value)
        elif name in TOKENS:
            value = as_count(value)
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
        if text := as_id(value):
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
