"""A column of JSON values, in which each row has a type of its own."""

import operator
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from types import NoneType
from typing import Any, Final

import polars as pl

from evalbatch.values import exact, guard, unicode
from evalbatch.values.series import marked, masked, nulls, patched, repeated


class Kind:
    """The type of one value. A missing value has a null kind."""

    NULL: Final = 0
    BOOLEAN: Final = 1
    NUMBER: Final = 2
    STRING: Final = 3
    ARRAY: Final = 4
    OBJECT: Final = 5
    # A CSV cell or a folder name: text that is read as the type it is compared with.
    CELL: Final = 6
    # A cell such as `0,25`, in a file whose decimal mark is a comma. It counts as a `CELL` too.
    COMMA_CELL: Final = 7


KIND_NAMES: Final = {
    Kind.NULL: "null",
    Kind.BOOLEAN: "a boolean",
    Kind.NUMBER: "a number",
    Kind.STRING: "text",
    Kind.ARRAY: "an array",
    Kind.OBJECT: "an object",
    Kind.CELL: "text",
    Kind.COMMA_CELL: "text",
}
_CELLS: Final = [Kind.CELL, Kind.COMMA_CELL]
_NO_KIND: Final = 255
# Some 200,000 years from 1970, past which no date can be spelled. Databases write `infinity` there.
_END_OF_TIME: Final = {"days": 7 * 10**7, "ms": 6 * 10**15, "us": 6 * 10**18, "ns": 2**63 - 1}
_KIND_OF_TYPE: Final = {NoneType: Kind.NULL, bool: Kind.BOOLEAN, str: Kind.STRING, list: Kind.ARRAY, dict: Kind.OBJECT}
_OPENINGS = {'"': Kind.STRING, "{": Kind.OBJECT, "[": Kind.ARRAY, "n": Kind.NULL, "t": Kind.BOOLEAN, "f": Kind.BOOLEAN}
_KIND_BY_FIRST_BYTE: Final = pl.Series([_OPENINGS.get(chr(byte), Kind.NUMBER) for byte in range(256)], dtype=pl.UInt8)
_EVERY_KIND: Final = pl.Series(range(Kind.COMMA_CELL + 1), dtype=pl.UInt8)

# How `Values` travel inside a frame.
PACKED: Final = pl.Struct({"$kind": pl.UInt8, "$text": pl.String})

KIND, TEXT = pl.col("kind"), pl.col("text")


@dataclass(frozen=True)
class Values:
    """`text` holds a string's content, and any other value's JSON text."""

    kind: pl.Series
    text: pl.Series

    def __len__(self) -> int:
        return len(self.kind)

    @classmethod
    def missing(cls, height: int) -> "Values":
        return cls(nulls(height, pl.UInt8), nulls(height, pl.String))

    @classmethod
    def all_of(cls, kind: int, text: pl.Series) -> "Values":
        """Values of one kind, missing where the text is null."""
        kinds = _EVERY_KIND.new_from_index(kind, len(text))
        return cls(masked(kinds, text.is_not_null()) if text.has_nulls() else kinds, text)

    @classmethod
    def of(cls, series: pl.Series) -> "Values":
        """From a column of any Polars type."""
        dtype = series.dtype
        if dtype == PACKED:
            return cls(*series.struct.unnest().get_columns())
        if isinstance(dtype, pl.BaseExtension):
            return cls.of(series.ext.storage())
        if dtype == pl.Boolean:
            return cls.all_of(Kind.BOOLEAN, series.cast(pl.String))
        if dtype.is_float():
            # NaN is how pandas writes a missing number.
            text = series.fill_nan(None).cast(pl.String)
            return cls.all_of(Kind.NUMBER, text.replace({"inf": "1e999", "-inf": "-1e999"}))
        if dtype.is_numeric():
            return cls.all_of(Kind.NUMBER, series.cast(pl.String))
        if dtype.is_nested():
            return cls.from_json(_encode(series)).without_nulls()
        if dtype.is_temporal():
            limit = _END_OF_TIME[getattr(dtype, "time_unit", "days" if dtype == pl.Date else "ns")]
            series = masked(series, series.to_physical().is_between(-limit, limit, closed="none"))
            return cls.all_of(Kind.STRING, series.dt.to_string("iso" if dtype == pl.Duration else "iso:strict"))
        if dtype == pl.Binary:
            series = pl.Series(
                [None if raw is None else raw.decode(errors="backslashreplace") for raw in series], dtype=pl.String
            )
        return cls.all_of(Kind.STRING, series if dtype == pl.String else series.cast(pl.String))

    @classmethod
    def from_json(cls, texts: pl.Series) -> "Values":
        """From valid JSON texts that have no white space around them."""
        kinds = _KIND_BY_FIRST_BYTE.gather(texts.cast(pl.Binary).bin.get(0))
        quoted = (kinds == Kind.STRING).arg_true()
        if len(quoted):
            texts = patched(texts, quoted, texts.gather(quoted).str.json_decode(pl.String))
        return cls(kinds, texts)

    @classmethod
    def from_python(cls, items: Iterable[Any]) -> "Values":
        """From parsed JSON; `...` stands for a missing value."""
        items = list(items)
        kinds = [None if item is ... else _KIND_OF_TYPE.get(type(item), Kind.NUMBER) for item in items]
        texts = [item if type(item) is str else None if item is ... else exact.dump(item) for item in items]
        return cls(pl.Series(kinds, dtype=pl.UInt8), pl.Series(texts, dtype=pl.String))

    @classmethod
    def repeated(cls, item: Any, height: int) -> "Values":
        one = cls.from_python([item])
        return cls(one.kind.new_from_index(0, height), one.text.new_from_index(0, height))

    @classmethod
    def concat(cls, parts: Sequence["Values"]) -> "Values":
        return cls(pl.concat([part.kind for part in parts]), pl.concat([part.text for part in parts]))

    def pack(self, name: str = "") -> pl.Series:
        return pl.DataFrame({"$kind": self.kind, "$text": self.text}).to_struct(name)

    def to_frame(self) -> pl.DataFrame:
        return pl.DataFrame({"kind": self.kind, "text": self.text})

    def gather(self, rows: pl.Series) -> "Values":
        return Values(self.kind.gather(rows), self.text.gather(rows))

    def patched(self, rows: pl.Series, new: "Values") -> "Values":
        return Values(patched(self.kind, rows, new.kind), patched(self.text, rows, new.text))

    def is_kind(self, *kinds: int) -> pl.Series:
        kinds += (Kind.COMMA_CELL,) if Kind.CELL in kinds else ()
        if self._only_kind is not None:  # as in most columns
            return repeated(self._only_kind in kinds, len(self))
        return reduce(operator.or_, (self._kind_or_none == kind for kind in kinds))

    @cached_property
    def _only_kind(self) -> Any:
        if self.kind.has_nulls():
            return None if self.kind.count() else _NO_KIND
        return lowest if (lowest := self.kind.min()) == self.kind.max() else None

    @cached_property
    def _kind_or_none(self) -> pl.Series:
        return self.kind.fill_null(_NO_KIND) if self.kind.has_nulls() else self.kind

    def is_null(self) -> pl.Series:
        """Null or missing: an input column does not tell the two apart."""
        return self.is_kind(Kind.NULL, _NO_KIND)

    def without_nulls(self) -> "Values":
        if self.kind.min() != Kind.NULL:
            return self
        keep = ~self.is_null()
        return Values(masked(self.kind, keep), masked(self.text, keep))

    def otherwise(self, other: "Values") -> "Values":
        rows = self.is_null().arg_true()
        return self.patched(rows, other.gather(rows))

    def text_of(self, *kinds: int) -> pl.Series:
        """The text of the values of these kinds, and null elsewhere."""
        return masked(self.text, self.is_kind(*kinds))

    def to_json(self) -> pl.Series:
        rows = self.is_kind(Kind.STRING, Kind.CELL).arg_true()
        return patched(self.text, rows, _encode(self.text.gather(rows)))

    def to_python(self) -> list[Any]:
        return [python_value(kind, text) for kind, text in zip(self.kind, self.text, strict=True)]

    @cached_property
    def number(self) -> pl.Series:
        return self.text_of(Kind.NUMBER).cast(pl.Float64)

    @cached_property
    def unusual(self) -> pl.Series:
        """True where the text has more than plain letters, marks and spaces; see `unicode.unusual_rows`."""
        return marked(unicode.unusual_rows(self.text), len(self))

    @cached_property
    def normal(self) -> pl.Series:
        """The text in NFC."""
        rows = self.unusual.arg_true()
        return patched(self.text, rows, unicode.normal(self.text.gather(rows))) if len(rows) else self.text

    def shared(self, work: Callable[..., pl.Series], *settings: object) -> pl.Series:
        """`work(self, *settings)`, done once however many rules ask."""
        if (work, settings) not in self._shared:
            self._shared[work, settings] = work(self, *settings)
        return self._shared[work, settings]

    @cached_property
    def _shared(self) -> dict[object, pl.Series]:
        return {}

    @property
    def cells_as_text(self) -> "Values":
        return Values(self.kind.replace(_CELLS, Kind.STRING), self.text) if self.has_cells else self

    @property
    def text_as_cells(self) -> "Values":
        return Values(self.kind.replace(Kind.STRING, Kind.CELL), self.text)

    @property
    def json_as_cells(self) -> "Values":
        """Exports often hold a list or an object as JSON text. Such text is read as it would be from a CSV file."""
        if not (is_text := self.is_kind(Kind.STRING)).any():
            return self
        rows = (is_text & self.text.str.contains(r"^\s*[\[{]")).arg_true()
        return Values(self.kind.clone().scatter(rows, Kind.CELL), self.text) if len(rows) else self

    @property
    def cells_typed(self) -> "Values":
        """Each cell as the number, boolean, array or object that it spells, or else as text."""
        # Caching `self` would make a cycle, and a batch's memory would wait for the garbage collector.
        return self._cells_typed if self.has_cells else self

    @cached_property
    def _cells_typed(self) -> "Values":
        rows = self.is_kind(Kind.CELL).arg_true()
        cells = self.text.gather(rows)
        commas = (self.kind.gather(rows) == Kind.COMMA_CELL).arg_true()
        cells = patched(cells, commas, cells.gather(commas).str.replace_many([".", ","], ["", "."]))
        typed = Values.from_json(_scalars_as_json(cells)).otherwise(Values.all_of(Kind.STRING, cells))
        bracketed = cells.str.contains(r"^\s*[\[{]").arg_true()
        nested = [exact.parse_or(cell, cell) for cell in cells.gather(bracketed)]
        return self.patched(rows, typed.patched(bracketed, Values.from_python(nested)))

    @property
    def commas_typed(self) -> "Values":
        """With the cells that have a decimal comma as numbers, and all others as they are."""
        rows = self.is_kind(Kind.COMMA_CELL).arg_true()
        return self.patched(rows, self.gather(rows).cells_typed)

    def without_null_members(self) -> "Values":
        """Of compact JSON. Each string is matched whole and put back, so that nothing inside one is taken out."""
        rows = (self.is_kind(Kind.ARRAY, Kind.OBJECT) & self.text.str.contains(":null", literal=True)).arg_true()
        texts = self.text.gather(rows).str.replace_all(f"{guard.STRING}:null,?|({guard.STRING})", "${1}")
        texts = texts.str.replace_all(rf"({guard.STRING})|,(\}})", "${1}${2}")
        return Values(self.kind, patched(self.text, rows, texts))

    @cached_property
    def has_cells(self) -> bool:
        return self.kind.max() in _CELLS

    def as_key(self) -> pl.Series:
        """The text by which ids and keys are compared: `7`, `7.0` and `"7"` are one."""
        text = self.without_nulls().text
        if not (is_number := self.is_kind(Kind.NUMBER)).any():
            return text
        rows = (is_number & text.str.contains(".", literal=True)).arg_true()
        return patched(text, rows, text.gather(rows).str.replace(r"\.0+$", ""))


def _scalars_as_json(cells: pl.Series) -> pl.Series:
    """The JSON text of each cell that spells a boolean or a number, such as `TRUE` or `+.5`; null for the rest."""
    bare = TEXT.str.strip_chars()
    as_json = (
        pl.when(bare.str.contains("(?i-u)^(?:true|false)$")).then(bare.str.to_lowercase())
        .when(bare.str.contains(f"^{guard.NUMBER}$")).then(bare)
        .when(bare.str.contains(r"^[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$"))
        .then(pl.coalesce(bare.cast(pl.Int64, strict=False).cast(pl.String), bare.cast(pl.Float64, strict=False)))
    )  # fmt: skip
    return cells.to_frame("text").select(as_json.replace({"inf": None, "-inf": None})).to_series()


def is_padded(series: pl.Series) -> bool:
    """A struct, as in Parquet, gives every row every key. A null there may stand for a key that the row lacked."""
    return series.dtype != PACKED and "Struct" in str(series.dtype)


def python_value(kind: int | None, text: str | None) -> Any:
    return text if text is None or kind in (Kind.STRING, *_CELLS) else exact.parse(text)


def json_objects(frame: pl.DataFrame, json_columns: Collection[str] = ()) -> pl.Series:
    """An object for each row. The `json_columns` hold JSON already, and are nested as they are."""
    keys = _encode(pl.Series(frame.columns, dtype=pl.String))
    members = [
        f"{key}:" + (series if series.name in json_columns else Values.of(series).to_json()).fill_null("null")
        for key, series in zip(keys, frame, strict=True)
    ]
    return pl.select("{" + pl.concat_str(map(pl.lit, members), separator=",") + "}").to_series()


def _encode(series: pl.Series) -> pl.Series:
    """JSON text. A value inside a list or a struct is spelled as it would be in a column of its own."""
    if re.search("Binary|Decimal|Map|Extension", str(series.dtype)):  # which Polars would quote, or fail on
        return _encode_by_parts(series)
    # Polars encodes only structs, so the column is wrapped in one.
    wrapped = series.to_frame("v").to_struct().struct.json_encode()
    return wrapped.str.strip_prefix('{"v":').str.strip_suffix("}")


def _encode_by_parts(series: pl.Series) -> pl.Series:
    if isinstance(series.dtype, pl.Struct):
        encoded = json_objects(series.struct.unnest())
    elif isinstance(series.dtype, pl.List | pl.Array):
        item = pl.element().map_batches(lambda items: Values.of(items).to_json(), pl.String, is_elementwise=True)
        lists = series.cast(pl.List(series.dtype.inner))
        encoded = "[" + lists.list.eval(item.fill_null("null")).list.join(",") + "]"
    else:
        encoded = pl.Series(map(exact.dump, series.to_list()), dtype=pl.String)
    return masked(encoded, series.is_not_null()).fill_null("null")
